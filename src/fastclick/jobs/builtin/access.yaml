# Any access log, one row per request.
match: {format: access_log}
outputs:
- name: access_log
  time: timestamp
  rest: extra
  columns:
    timestamp: {type: timestamptz}
    client: {type: text}
    client_ip: {type: inet, rescue: true}
    remote_user: {type: text}
    host: {type: text}
    method: {type: text}
    path: {type: text}
    query: {type: text}
    protocol: {type: text}
    status: {type: smallint}
    bytes: {type: bigint}
    referer: {type: text}
    user_agent: {type: text}
    duration_ms: {type: double precision}
