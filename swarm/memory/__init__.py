"""What agents keep between runs: prompt files, the archive of transcripts, and skills."""
