-- A chat's id leads to its runs, whatever part of its history a client sends.
ALTER TABLE completions ADD COLUMN chat TEXT;   -- a digest of the caller and the chat's id, if it gave one
ALTER TABLE completions ADD COLUMN turns TEXT;  -- a digest of each of the last turns, the reply's once that is whole
CREATE INDEX completions_by_chat ON completions (chat, created);
