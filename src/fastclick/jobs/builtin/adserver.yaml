# Hourly impressions and clicks per banner and zone, from the request logs of OpenX or Revive Adserver.
zone: UTC
needs: uri
outputs:
- name: ad_stats
  each: {from: uri, apply: ad_events}
  key: [interval_start, banner_id, zone_id]
  time: interval_start
  rest: drop
  columns:
    interval_start: {from: /timestamp, apply: {truncate_time: hour}}
    banner_id: {type: bigint}
    zone_id: {type: bigint, default: 0}
    impressions: {type: bigint, combine: sum}
    clicks: {type: bigint, combine: sum}
