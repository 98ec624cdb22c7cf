# Affiliate clicks, one row per click id. Later records with the same id update the row.
match:
  fields: [[id, click_id], timestamp, [affiliate_id, campaign_id]]
outputs:
- name: affiliate_clicks
  key: click_id
  time: timestamp
  rest: extra
  columns:
    click_id: {from: [click_id, id], type: text}
    timestamp: {type: timestamptz, required: true}
    affiliate_id: {type: text}
    campaign_id: {type: text}
    user_agent: {type: text}
    # A click is not lost over an address such as "unknown", which goes to extra.
    ip_address: {type: inet, rescue: true}
    country: {type: text}
    device_type: {type: text}
    landing_page: {type: text}
    conversion_value: {type: "numeric(18,6)", default: 0}
    conversion_status: {type: text, default: unknown}
