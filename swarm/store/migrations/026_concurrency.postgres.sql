-- What a commit answered, or '' if it is void. Earlier versions store no answer, so they can commit nothing any more.
ALTER TABLE swarm_receipts ADD COLUMN answer TEXT;
UPDATE swarm_receipts SET answer = 'done';
ALTER TABLE swarm_receipts ADD CONSTRAINT this_swarm_is_too_old_for_the_database CHECK (answer IS NOT NULL);

-- See store/pg/receipts.py.
CREATE FUNCTION swarm_receipt(writer_id TEXT, commit_number BIGINT, its_answer TEXT) RETURNS TEXT AS $$
BEGIN
    INSERT INTO swarm_receipts AS was VALUES (writer_id, commit_number, now(), its_answer)
    ON CONFLICT (writer) DO UPDATE SET number = excluded.number, at = excluded.at, answer = excluded.answer
    WHERE was.number < excluded.number;
    IF NOT FOUND THEN
        RAISE 'this commit came too late, and its sender has given it up';
    END IF;
    RETURN its_answer;
END $$ LANGUAGE plpgsql;

-- Pass the gate (store/pg/gate.py), and give the transaction's shard.
CREATE FUNCTION swarm_enter(known_version BIGINT, is_alone BOOLEAN) RETURNS INTEGER AS $$
DECLARE
    gate  CONSTANT INTEGER := x'7377726D'::INTEGER;
    shard INTEGER := 0;
BEGIN
    IF is_alone THEN
        PERFORM pg_advisory_xact_lock(gate);
    ELSE
        PERFORM pg_advisory_xact_lock_shared(gate);
        -- A row that stays locked for longer holds up only the write that wants it: its group is split.
        SET LOCAL lock_timeout = '200ms';
        LOOP
            shard := shard + 1;
            EXIT WHEN pg_try_advisory_xact_lock(gate, shard);
        END LOOP;
    END IF;
    IF known_version <> (SELECT version FROM swarm_schema) THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'a newer swarm has upgraded it, so upgrade this one too';
    END IF;
    RETURN shard;
END $$ LANGUAGE plpgsql;

-- The rest is for store/pg/plain_steps.py.
CREATE TYPE swarm_entry AS (kind TEXT, body BYTEA, whole BYTEA);

-- A step fits under a cap if no more than `most` is spent and reserved under it before.
CREATE TYPE swarm_bound AS (scope TEXT, users TEXT[], measure TEXT, most DOUBLE PRECISION);

CREATE TYPE swarm_step AS (
    run TEXT, epoch BIGINT, session BIGINT, source TEXT, keys TEXT[],
    entries swarm_entry[], seconds DOUBLE PRECISION, is_progress BOOLEAN, settles BOOLEAN, shares_caps BOOLEAN,
    -- What it has used.
    iterations BIGINT, input BIGINT, cached BIGINT, output BIGINT, cost DOUBLE PRECISION,
    -- What it reserves, or NULL.
    next_iterations BIGINT, next_input BIGINT, next_output BIGINT, next_cost DOUBLE PRECISION, bounds swarm_bound[]
);

-- What is spent under a cap, and what other runs have reserved.
CREATE FUNCTION swarm_taken(run runs, bound swarm_bound, today TEXT) RETURNS DOUBLE PRECISION AS $$
DECLARE
    since  TEXT := CASE bound.scope WHEN 'month' THEN left(today, 8) || '01' ELSE today END;
    turns  DOUBLE PRECISION := run.spent_iterations;
    tokens DOUBLE PRECISION := run.spent_tokens;
    money  DOUBLE PRECISION := run.spent_cost;
BEGIN
    IF bound.scope = 'tree' AND run.depth + run.children > 0 THEN
        SELECT turns + coalesce(sum(spent_iterations + reserved_iterations), 0),
               tokens + coalesce(sum(spent_tokens + reserved_input + reserved_output), 0),
               money + coalesce(sum(spent_cost + reserved_cost), 0)
        INTO turns, tokens, money FROM runs WHERE root = run.root AND id <> run.id;
    ELSIF bound.scope IN ('day', 'month') THEN
        SELECT coalesce(sum(part.size), 0), coalesce(sum(part.cost), 0) INTO tokens, money FROM (
            SELECT input_tokens + output_tokens, cost FROM usage
            WHERE bound.users = '{}' AND agent = run.agent AND day BETWEEN since AND today
            UNION ALL SELECT input_tokens + output_tokens, cost FROM user_usage
            WHERE user_id = ANY(bound.users) AND agent = run.agent AND day BETWEEN since AND today
            UNION ALL SELECT reserved_input + reserved_output, reserved_cost FROM runs
            WHERE (worker IS NOT NULL OR pinned IS NOT NULL) AND agent = run.agent AND id <> run.id
                AND (bound.users = '{}' OR user_id = ANY(bound.users))
        ) part (size, cost);
    END IF;
    RETURN CASE bound.measure WHEN 'iterations' THEN turns WHEN 'tokens' THEN tokens ELSE money END;
END $$ LANGUAGE plpgsql STABLE;

-- Gives 'written', or else writes nothing and gives 'locked' or 'undecided'.
CREATE FUNCTION swarm_write_step(step swarm_step, part INTEGER, clock DOUBLE PRECISION) RETURNS TEXT AS $$
DECLARE
    today TEXT := to_char(to_timestamp(clock) AT TIME ZONE 'UTC', 'YYYY-MM-DD');
    run   runs;
    key   TEXT;
    bound swarm_bound;
BEGIN
    FOREACH key IN ARRAY step.keys LOOP
        IF NOT pg_try_advisory_xact_lock(hashtextextended(key, 0)) THEN
            RETURN 'locked';
        END IF;
    END LOOP;
    SELECT * INTO run FROM runs WHERE id = step.run FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN CASE WHEN EXISTS (SELECT FROM runs WHERE id = step.run) THEN 'locked' ELSE 'undecided' END;
    END IF;
    IF run.epoch <> step.epoch OR run.cancel IS NOT NULL OR run.unread > 0 OR (step.is_progress AND run.recoveries > 0)
    THEN
        RETURN 'undecided';
    END IF;
    IF step.settles AND step.shares_caps THEN
        IF EXISTS (SELECT FROM runs WHERE root = run.root AND hold || '' = 'reservations' AND ready IS NULL) THEN
            RETURN 'undecided';
        END IF;
    END IF;
    FOREACH bound IN ARRAY step.bounds LOOP
        IF swarm_taken(run, bound, today) > bound.most THEN
            RETURN 'undecided';
        END IF;
    END LOOP;

    UPDATE runs SET
        iterations = iterations + step.iterations, input_tokens = input_tokens + step.input,
        cached_tokens = cached_tokens + step.cached, output_tokens = output_tokens + step.output,
        cost = coalesce(cost + step.cost, cost, step.cost),
        spent_iterations = spent_iterations + step.iterations, spent_tokens = spent_tokens + step.input + step.output,
        spent_cost = spent_cost + coalesce(step.cost, 0), spent_seconds = spent_seconds + step.seconds,
        reserved_iterations = coalesce(step.next_iterations, CASE WHEN step.settles THEN 0 END, reserved_iterations),
        reserved_input = coalesce(step.next_input, CASE WHEN step.settles THEN 0 END, reserved_input),
        reserved_output = coalesce(step.next_output, CASE WHEN step.settles THEN 0 END, reserved_output),
        reserved_cost = coalesce(step.next_cost, CASE WHEN step.settles THEN 0 END, reserved_cost)
    WHERE id = step.run;
    INSERT INTO journal (session, run, at, kind, body, whole)
    SELECT step.session, step.run, clock, kind, body, whole FROM unnest(step.entries);
    IF step.settles THEN
        INSERT INTO usage AS was
        VALUES (today, run.agent, step.source, step.iterations, step.input, step.cached, step.output, step.cost, part)
        ON CONFLICT (day, agent, source, shard) DO UPDATE SET
            iterations = was.iterations + step.iterations, input_tokens = was.input_tokens + step.input,
            cached_tokens = was.cached_tokens + step.cached, output_tokens = was.output_tokens + step.output,
            cost = coalesce(was.cost + step.cost, was.cost, step.cost);
    END IF;
    IF step.settles AND run.user_id <> '' THEN
        INSERT INTO user_usage AS was
        VALUES (run.user_id, run.agent, today, step.iterations, step.input, step.cached, step.output, step.cost, part)
        ON CONFLICT (user_id, agent, day, shard) DO UPDATE SET
            iterations = was.iterations + step.iterations, input_tokens = was.input_tokens + step.input,
            cached_tokens = was.cached_tokens + step.cached, output_tokens = was.output_tokens + step.output,
            cost = coalesce(was.cost + step.cost, was.cost, step.cost);
    END IF;
    RETURN 'written';
END $$ LANGUAGE plpgsql;

-- Answers with JSON: the time, and what became of each step.
CREATE FUNCTION swarm_steps(
    known_version BIGINT, writer TEXT, number BIGINT, lead DOUBLE PRECISION, steps swarm_step[]
) RETURNS TEXT AS $$
DECLARE
    part   INTEGER := swarm_enter(known_version, FALSE);
    clock  DOUBLE PRECISION := date_part('epoch', clock_timestamp()) + lead;
    fates  TEXT[] := '{}';
    step   swarm_step;
    answer TEXT;
BEGIN
    FOREACH step IN ARRAY steps LOOP
        fates := fates || swarm_write_step(step, part, clock);
    END LOOP;
    answer := json_build_array(clock, fates);
    RETURN CASE WHEN 'written' = ANY(fates) THEN swarm_receipt(writer, number, answer) ELSE answer END;
END $$ LANGUAGE plpgsql;
