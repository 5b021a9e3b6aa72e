-- What a claimed row takes in a worker's memory. A payload or headers past their limit are not
-- returned, and so do not count.
CREATE OR REPLACE FUNCTION outbox_bytes(payload text, headers text, terms outbox_terms)
RETURNS integer LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE WHEN octet_length(payload) <= terms.payload_limit_bytes THEN octet_length(payload) ELSE 0 END
       + CASE WHEN octet_length(headers) <= terms.headers_limit_bytes THEN octet_length(headers) ELSE 0 END
$$;
