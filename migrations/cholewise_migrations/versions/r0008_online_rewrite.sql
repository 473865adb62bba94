-- Rewrites a table while it is in use, which leaves its dead rows behind. @schema@ is the schema of the tables.
--
-- 1. start_rewrite creates an empty copy, and a trigger that repeats each write in it, in the writer's transaction.
-- 2. advance_rewrite copies the existing rows, one batch for each call.
-- 3. Every snapshot after the last batch sees the same rows in both tables. Once no older snapshot exists,
--    advance_rewrite drops the table and renames the copy.
-- 4. validate_foreign_keys validates the foreign keys, which step 3 created without a scan.
--
-- Each call is one transaction. The progress is the trigger's comment, which only the owner can change, so no sequence
-- of calls can lose a row. Only these three functions and discard_rewrite run with the owner's privileges.

-- Serializes the calls, and checks the caller's privileges.
CREATE OR REPLACE FUNCTION rewrite_open_target(table_name text) RETURNS regclass LANGUAGE plpgsql AS $$
DECLARE
    target regclass;
BEGIN
    PERFORM pg_advisory_xact_lock(@rewrite_lock_key@);
    -- A cast would read the catalog cache, which is stale if another rewrite replaced the table during that wait.
    SELECT oid INTO target FROM pg_class WHERE relname = table_name AND relnamespace = '@schema@'::regnamespace;
    IF NOT EXISTS (
        SELECT FROM pg_class WHERE oid = target AND relkind = 'r' AND pg_get_userbyid(relowner) = current_user
    ) OR NOT has_table_privilege(session_user, target, 'DELETE') THEN
        RAISE insufficient_privilege;
    ELSIF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE 'the isolation level must be READ COMMITTED';
    END IF;
    RETURN target;
END $$;

-- Locks `tables` exclusively. Writers are blocked for at most 300 ms before this raises lock_not_available.
CREATE OR REPLACE FUNCTION rewrite_lock_tables(tables regclass[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    deadline timestamptz;
    command text;
BEGIN
    -- This mode blocks no reader or writer, so it can wait for as long as it takes to cancel an autovacuum.
    EXECUTE format('LOCK %s IN SHARE UPDATE EXCLUSIVE MODE', array_to_string(tables, ', '));
    deadline := clock_timestamp() + interval '300 ms';
    FOREACH command IN ARRAY ARRAY[
        'SELECT pg_advisory_xact_lock(@all_senders_lock_key@)',
        'SELECT pg_advisory_xact_lock(@all_patients_lock_key@)', 'SELECT pg_advisory_xact_lock(@write_lock_key@)'
    ] || ARRAY(SELECT 'LOCK ' || unnest(tables)) LOOP
        PERFORM set_config(
            'lock_timeout', greatest(1, extract(epoch FROM deadline - clock_timestamp()) * 1000)::int::text, true
        );
        EXECUTE command;
    END LOOP;
END $$;

-- Prepares to drop `target`. Setting an option is the only way to lock its TOAST table against autovacuum.
CREATE OR REPLACE FUNCTION rewrite_stop_autovacuum(target regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s SET (toast.autovacuum_enabled = off)', target);
END $$;

CREATE OR REPLACE FUNCTION rewrite_get_key(target regclass) RETURNS name LANGUAGE sql AS $$
    SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
    WHERE indrelid = target AND indisprimary AND indnkeyatts = 1 AND atttypid = 'bigint'::regtype
$$;

-- `definition` omits the names of the index and the table, and numbers any duplicates.
CREATE OR REPLACE FUNCTION rewrite_list_indexes(target regclass) RETURNS TABLE (index_name name, definition text)
LANGUAGE sql AS $$
    SELECT relname, body || row_number() OVER (PARTITION BY body ORDER BY indexrelid)
    FROM pg_index JOIN pg_class ON oid = indexrelid,
        concat(indisunique, indisprimary, substring(pg_get_indexdef(indexrelid) FROM ' USING .*')) AS body
    WHERE indrelid = target
$$;

-- The properties in which a table and its copy must be equal.
CREATE OR REPLACE FUNCTION rewrite_list_properties(target regclass) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT 'row security, replica identity or storage ' || (
        relrowsecurity, relforcerowsecurity, relreplident, relpersistence, reltablespace, reloptions
    )::text FROM pg_class WHERE oid = target
    UNION ALL
    SELECT 'column ' || (attname, format_type(atttypid, atttypmod), attnotnull, pg_get_expr(adbin, adrelid))::text
    FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    WHERE attrelid = target AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT 'constraint ' || pg_get_constraintdef(oid) FROM pg_constraint
    WHERE conrelid = target AND contype NOT IN ('f', 't')
    UNION ALL
    SELECT 'index ' || definition FROM @schema@.rewrite_list_indexes(target)
$$;

-- Raises if replacing `target` with `copy` would drop or alter anything.
CREATE OR REPLACE FUNCTION rewrite_check_copy(target regclass, copy regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    obstacles text;
BEGIN
    SELECT string_agg(DISTINCT description, ', ') INTO obstacles FROM (
        SELECT pg_describe_object(classid, objid, 0) FROM pg_depend
        WHERE refclassid = 'pg_class'::regclass AND refobjid = target AND CASE classid
            WHEN 'pg_class'::regclass THEN deptype = 'n'
            ELSE classid NOT IN ('pg_type'::regclass, 'pg_attrdef'::regclass, 'pg_constraint'::regclass)
                AND classid <> 'pg_trigger'::regclass
        END
        UNION ALL
        SELECT 'trigger ' || tgname FROM pg_trigger WHERE tgrelid = target AND NOT tgisinternal AND tgconstrrelid <> copy
        UNION ALL
        SELECT 'publication ' || pubname FROM pg_publication_tables
        WHERE format('%I.%I', schemaname, tablename) = target::text
        UNION ALL
        SELECT 'the foreign key of ' || conrelid::regclass FROM pg_constraint JOIN pg_class c ON c.oid = conrelid
        WHERE confrelid = target AND NOT pg_has_role(relowner, 'USAGE')
        UNION ALL
        SELECT 'generated column ' || attname FROM pg_attribute
        WHERE attrelid = target AND (attgenerated <> '' OR attidentity <> '')
        UNION ALL
        SELECT 'its primary key' WHERE @schema@.rewrite_get_key(target) IS NULL
        UNION ALL
        SELECT coalesce(expected, actual) FROM @schema@.rewrite_list_properties(target) AS expected
        FULL JOIN @schema@.rewrite_list_properties(copy) AS actual ON expected = actual
        WHERE expected IS NULL OR actual IS NULL
    ) AS found (description);
    IF obstacles IS NOT NULL THEN
        RAISE feature_not_supported USING MESSAGE = format('%s cannot be replaced because of %s', target, obstacles);
    END IF;
END $$;

-- Gives `copy` the grants of `target` whose privilege matches `pattern`, and no others.
CREATE OR REPLACE FUNCTION rewrite_copy_grants(target regclass, copy regclass, pattern text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    command text;
BEGIN
    FOR command IN
        SELECT format('REVOKE ALL ON %s FROM %s', copy, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))
        FROM pg_class, aclexplode(relacl) WHERE oid = copy AND grantee <> relowner
        UNION ALL
        SELECT format(
            'GRANT %s %s ON %s TO %s %s', privilege_type, column_list, copy,
            coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'), CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END
        ) FROM (
            SELECT relacl, '' FROM pg_class WHERE oid = target
            UNION ALL
            SELECT attacl, format('(%I)', attname) FROM pg_attribute WHERE attrelid = target AND NOT attisdropped
        ) AS lists (acl, column_list), aclexplode(acl) WHERE privilege_type LIKE pattern
    LOOP
        EXECUTE command;
    END LOOP;
END $$;

-- Drops the copy of an unfinished rewrite, if there is one. Returns false if a lock was not granted.
CREATE OR REPLACE FUNCTION discard_rewrite(table_name text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    copy_name text := format('@schema@.%I', 'cholewise_copy_of_' || table_name);
    target regclass;
BEGIN
    target := @schema@.rewrite_open_target(table_name);
    IF to_regclass(copy_name) IS NOT NULL THEN
        PERFORM @schema@.rewrite_stop_autovacuum(copy_name::regclass);
        PERFORM @schema@.rewrite_lock_tables(ARRAY[target, copy_name::regclass]);
    END IF;
    EXECUTE format('DROP TABLE IF EXISTS %1$s; DROP FUNCTION IF EXISTS %1$s()', copy_name);
    RETURN true;
EXCEPTION WHEN lock_not_available THEN
    RETURN false;
END $$;

-- Returns the table's oid, or NULL if a lock was not granted. An earlier copy is dropped, since it may hold dead rows.
CREATE OR REPLACE FUNCTION start_rewrite(table_name text) RETURNS oid
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    copy_name text := format('@schema@.%I', 'cholewise_copy_of_' || table_name);
    target regclass;
BEGIN
    IF NOT @schema@.discard_rewrite(table_name) THEN
        RETURN NULL;
    END IF;
    target := @schema@.rewrite_open_target(table_name);
    EXECUTE (
        SELECT format('CREATE TABLE %s (LIKE %s INCLUDING ALL)', copy_name, target)
            || coalesce(' WITH (' || array_to_string(reloptions, ', ') || ')', '')
            || coalesce(' TABLESPACE ' || quote_ident(spcname), '')
        FROM pg_class c LEFT JOIN pg_tablespace t ON t.oid = reltablespace WHERE c.oid = target
    );
    PERFORM @schema@.rewrite_check_copy(target, copy_name::regclass);
    PERFORM @schema@.rewrite_copy_grants(target, copy_name::regclass, 'SELECT');  -- so that pg_dump still works
    EXECUTE format(
        'CREATE FUNCTION %s() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER'
        ' SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS %L',
        copy_name,
        (SELECT format($body$
            BEGIN
                IF TG_RELID <> %1$L::regclass THEN
                    RAISE insufficient_privilege;
                ELSIF TG_OP <> 'INSERT' THEN
                    IF current_setting('transaction_isolation') <> 'read committed' THEN
                        RAISE serialization_failure;  -- its snapshot may predate the row's copy
                    END IF;
                    DELETE FROM %2$s WHERE %3$I = OLD.%3$I;
                END IF;
                IF TG_OP <> 'DELETE' THEN
                    INSERT INTO %2$s VALUES (%4$s);
                END IF;
                RETURN NULL;
            END $body$,
            target, copy_name, @schema@.rewrite_get_key(target),
            string_agg(format('NEW.%I', attname), ', ' ORDER BY attnum)
        ) FROM pg_attribute WHERE attrelid = target AND attnum > 0 AND NOT attisdropped)
    );
    PERFORM @schema@.rewrite_lock_tables(ARRAY[target]);
    -- FROM makes the trigger depend on the copy, so that dropping the copy drops it too.
    EXECUTE format(
        'CREATE CONSTRAINT TRIGGER cholewise_copy AFTER INSERT OR UPDATE OR DELETE ON %1$s FROM %2$s'
        ' FOR EACH ROW EXECUTE FUNCTION %2$s(); COMMENT ON TRIGGER cholewise_copy ON %1$s IS %3$L',
        target, copy_name, '{"last_key": -9223372036854775808}'
    );
    RETURN target;
EXCEPTION WHEN lock_not_available THEN
    RETURN NULL;
END $$;

-- Copies up to 2,000 rows or 8 MiB after `last_key`. Returns the last key, or NULL if it is the table's last.
CREATE OR REPLACE FUNCTION rewrite_copy_batch(target regclass, copy regclass, last_key bigint) RETURNS bigint
LANGUAGE plpgsql SET lock_timeout = '100ms' AS $$
DECLARE
    key_name name := @schema@.rewrite_get_key(target);
    end_key bigint;
    is_last boolean;
BEGIN
    EXECUTE (
        SELECT format(
            'SELECT max(key), max(key) IS NOT DISTINCT FROM (SELECT max(%1$I) FROM %2$s WHERE %1$I > $1) FROM ('
            '    SELECT %1$I, sum(%3$s) OVER (ORDER BY %1$I ROWS UNBOUNDED PRECEDING) - (%3$s) FROM %2$s'
            '    WHERE %1$I > $1 ORDER BY %1$I LIMIT 2000'
            ') AS batch (key, preceding_bytes) WHERE preceding_bytes < 8 << 20',
            key_name, target, string_agg(format('coalesce(pg_column_size(%I), 0)', attname), ' + ')
        ) FROM pg_attribute WHERE attrelid = copy AND attnum > 0
    ) INTO end_key, is_last USING last_key;
    -- Without FOR SHARE, a row that is deleted concurrently would reappear in the copy.
    EXECUTE format(
        'INSERT INTO %3$s SELECT * FROM %2$s WHERE %1$I > $1 AND %1$I <= $2 FOR SHARE ON CONFLICT (%1$I) DO NOTHING',
        key_name, target, copy
    ) USING last_key, end_key;
    RETURN CASE WHEN NOT is_last THEN end_key END;
END $$;

CREATE OR REPLACE FUNCTION rewrite_swap_tables(target regclass, copy regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    table_name name := (SELECT relname FROM pg_class WHERE oid = target);
    copy_name text := copy;
    before_drop text[];
    after_drop text[];
    command text;
BEGIN
    PERFORM @schema@.rewrite_stop_autovacuum(target);
    PERFORM @schema@.rewrite_lock_tables(ARRAY[target, copy] || ARRAY(
        SELECT DISTINCT unnest(ARRAY[conrelid, confrelid])::regclass FROM pg_constraint
        WHERE contype = 'f' AND target IN (conrelid, confrelid)
    ));
    PERFORM @schema@.rewrite_check_copy(target, copy);
    PERFORM @schema@.rewrite_copy_grants(target, copy, '%');
    SELECT
        array_agg(format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname)),
        array_agg(format(
            'ALTER TABLE %s ADD CONSTRAINT %I %s NOT VALID', conrelid::regclass, conname, pg_get_constraintdef(oid)
        ))
    INTO before_drop, after_drop FROM pg_constraint WHERE contype = 'f' AND target IN (conrelid, confrelid);
    before_drop := before_drop || ARRAY(
        SELECT format('ALTER SEQUENCE %s OWNED BY %s.%I', sequence_name, copy, attname)
        FROM pg_attribute, pg_get_serial_sequence(target::text, attname) AS sequence_name
        WHERE attrelid = copy AND attnum > 0 AND sequence_name IS NOT NULL
    );
    after_drop := after_drop || ARRAY(
        SELECT format('ALTER INDEX @schema@.%I RENAME TO %I', actual.index_name, expected.index_name)
        FROM @schema@.rewrite_list_indexes(target) AS expected
        JOIN @schema@.rewrite_list_indexes(copy) AS actual USING (definition)
    );
    FOREACH command IN ARRAY before_drop || ARRAY[
        format('COMMENT ON TABLE %s IS %L', copy, obj_description(target, 'pg_class')),
        format('DROP TABLE %s', target),
        format('DROP FUNCTION %s()', copy_name),
        format('ALTER TABLE %s RENAME TO %I', copy, table_name)
    ] || after_drop LOOP
        EXECUTE command;
    END LOOP;
END $$;

-- Runs the next step for the table that start_rewrite returned as `old_oid`. Returns 'running', 'blocked' or 'done'.
-- If a later start_rewrite has replaced the copy, this continues with the new one.
CREATE OR REPLACE FUNCTION advance_rewrite(table_name text, old_oid oid) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target regclass;
    copy regclass;
    progress jsonb;
    is_complete boolean;
BEGIN
    target := @schema@.rewrite_open_target(table_name);
    IF target <> old_oid THEN
        RETURN 'done';
    END IF;
    SELECT tgconstrrelid, obj_description(oid, 'pg_trigger') INTO copy, progress FROM pg_trigger
    WHERE tgrelid = target AND tgname = 'cholewise_copy' AND tgenabled = 'O';
    IF progress IS NULL THEN
        RAISE 'another process cancelled the rewrite of %', target;
    ELSIF progress ->> 'last_key' IS NOT NULL THEN
        progress := jsonb_build_object(
            'last_key', @schema@.rewrite_copy_batch(target, copy, (progress ->> 'last_key')::bigint)
        );
    ELSIF NOT progress ? 'xid' THEN
        EXECUTE format('SELECT (SELECT count(*) FROM %s) = (SELECT count(*) FROM %s)', target, copy) INTO is_complete;
        IF NOT is_complete THEN
            RAISE 'a write to % bypassed its triggers', target;
        END IF;
        EXECUTE format('ANALYZE %s', copy);
        progress := jsonb_build_object('xid', xid(pg_current_xact_id()));
    ELSIF EXISTS (
        SELECT FROM pg_stat_activity WHERE datname = current_database() AND usesysid IS NOT NULL
        AND pid <> pg_backend_pid() AND age(backend_xmin) >= age((progress ->> 'xid')::xid)
    ) THEN
        RETURN 'blocked';
    ELSE
        PERFORM @schema@.rewrite_swap_tables(target, copy);
        RETURN 'done';
    END IF;
    EXECUTE format('COMMENT ON TRIGGER cholewise_copy ON %s IS %L', target, progress);
    RETURN 'running';
EXCEPTION WHEN lock_not_available THEN
    RETURN 'blocked';
END $$;

-- Validates the foreign keys from and to a table, which blocks no writer. Returns false if a lock was not granted.
CREATE OR REPLACE FUNCTION validate_foreign_keys(table_name text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = on AS $$
DECLARE
    target regclass;
    command text;
BEGIN
    target := @schema@.rewrite_open_target(table_name);
    FOR command IN
        SELECT format('ALTER TABLE %s VALIDATE CONSTRAINT %I', conrelid::regclass, conname) FROM pg_constraint
        WHERE contype = 'f' AND target IN (conrelid, confrelid) AND NOT convalidated
    LOOP
        BEGIN
            EXECUTE command;
        EXCEPTION WHEN foreign_key_violation OR insufficient_privilege THEN
            NULL;  -- an operator created it as NOT VALID
        END;
    END LOOP;
    RETURN true;
EXCEPTION WHEN lock_not_available THEN
    RETURN false;
END $$;
