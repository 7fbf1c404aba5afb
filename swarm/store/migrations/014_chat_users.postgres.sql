-- Earlier versions kept a chat's user only in the task's origin. A pattern finds it, as a damaged row is no JSON.
UPDATE runs SET user_id = coalesce((
    SELECT convert_from(decode(substring(encode(origin, 'escape') FROM '"user":"([^"]*)"'), 'escape'), 'UTF8')
    FROM tasks WHERE run = runs.id
), '') WHERE user_id = '' AND source NOT IN ('cli', 'bus', 'http');
