# Which crawler fetched which URL, when, and with what status. It stores no client address.
keep_raw: false
zone: UTC
needs: uri
outputs:
- name: crawl_stats
  key: [project, date, hour, bot, url_hash, status]
  time: [date, hour]
  rest: drop
  columns:
    project: {type: text, default: ""}
    date: {from: timestamp, type: date}
    hour: {from: timestamp, apply: hour}
    # As declared by the client. To count impostors apart: apply: [bot_name, {verify_bot: client_ip}]
    bot: {from: user_agent, apply: bot_name, default: ""}
    url: {from: uri, apply: clean_url, default: ""}
    url_hash: {from: url, apply: sha256}
    status: {type: smallint, default: 0}
    hits: {combine: count}
    bytes: {type: bigint, combine: sum, default: 0}
