-- The first four letters of each stem, to find the other forms of a word in any language.
CREATE INDEX archive_words_by_beginning ON archive_words
    USING gin (string_to_array(btrim(regexp_replace(words, '([^ ]{4})[^ ]+', '\1', 'g')), '  '));
