-- Earlier versions kept a chat's user only in the task's origin.
UPDATE runs SET user_id = coalesce((
    SELECT json_extract(CAST(origin AS TEXT), '$.user') FROM tasks WHERE run = runs.id AND json_valid(CAST(origin AS TEXT))
), '') WHERE user_id = '' AND source NOT IN ('cli', 'bus', 'http');
