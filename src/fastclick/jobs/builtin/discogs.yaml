# The monthly Discogs dumps: artists, labels, masters and releases, in any order.
# A later dump replaces each record and its children. `n` keeps the order of a list.
outputs:
- name: artists
  where: {$record: artist}
  key: id
  on_conflict: replace
  rest: drop
  columns:
    id: &id {type: bigint}
    name: &text {type: text}
    realname: *text
    profile: *text
    data_quality: *text
- name: artist_aliases
  parent: artists
  each: aliases/name
  key: [artist_id, n]
  columns: {artist_id: /id, n: $index, alias_id: &other {from: id, type: bigint}, name: &item {from: ., type: text}}
- name: artist_name_variations
  parent: artists
  each: namevariations/name
  key: [artist_id, n]
  columns: {artist_id: /id, n: $index, name: *item}
- name: artist_members
  parent: artists
  each: members/name
  key: [artist_id, n]
  columns: {artist_id: /id, n: $index, member_id: *other, name: *item}
- name: artist_urls
  parent: artists
  each: urls/url
  key: [artist_id, n]
  columns: {artist_id: /id, n: $index, url: *item}

- name: labels
  where: {$record: label}
  key: id
  on_conflict: replace
  rest: drop
  columns:
    id: *id
    name: *text
    parent_id: {from: parentLabel/id, type: bigint}
    contact_info: *text
    profile: *text
    data_quality: *text
- name: sublabels
  parent: labels
  each: sublabels/label
  where: id
  key: [label_id, n]
  columns: {label_id: /id, n: $index, sublabel_id: *other, name: *item}
- name: label_urls
  parent: labels
  each: urls/url
  key: [label_id, n]
  columns: {label_id: /id, n: $index, url: *item}

- name: masters
  where: {$record: master}
  key: id
  on_conflict: replace
  rest: drop
  columns:
    id: *id
    title: *text
    # 0 means unknown.
    year: {values: {0: }, type: integer}
    main_release: *id
    notes: *text
    data_quality: *text
- name: master_artists
  parent: masters
  each: artists/artist
  key: [master_id, n]
  columns: {master_id: /id, n: $index, artist_id: *other, name: *text, anv: *text, join_text: &join {from: join, type: text}}
- name: master_genres
  parent: masters
  each: genres/genre
  key: [master_id, n]
  columns: {master_id: /id, n: $index, genre: *item}
- name: master_styles
  parent: masters
  each: styles/style
  key: [master_id, n]
  columns: {master_id: /id, n: $index, style: *item}

- name: releases
  where: {$record: release}
  key: id
  on_conflict: replace
  rest: drop
  columns:
    id: *id
    title: *text
    status: *text
    country: *text
    # Text, since it may be 1999 or 1999-03-00.
    released: *text
    master_id: *id
    notes: *text
    data_quality: *text
- name: tracks
  parent: releases
  each: tracklist//track
  key: [release_id, n]
  columns: {release_id: /id, n: $index, position: *text, title: *text, duration: *text}
- name: release_artists
  parent: releases
  each: artists/artist
  key: [release_id, n]
  columns: {release_id: /id, n: $index, artist_id: *other, name: *text, anv: *text, join_text: *join}
# Everyone named on a release or on one of its tracks.
- name: credits
  parent: releases
  each: //artist
  key: [release_id, n]
  columns: {release_id: /id, n: $index, artist_id: *other, name: *text, role: *text, tracks: *text}
- name: release_labels
  parent: releases
  each: labels/label
  key: [release_id, n]
  columns: {release_id: /id, n: $index, label_id: *other, name: *text, catno: *text}
- name: release_formats
  parent: releases
  each: formats/format
  key: [release_id, n]
  columns:
    release_id: /id
    n: $index
    name: *text
    # Text, so that a fanciful quantity does not reject the release.
    qty: *text
    text: *text
    descriptions: {from: descriptions/description, type: "text[]"}
- name: release_genres
  parent: releases
  each: genres/genre
  key: [release_id, n]
  columns: {release_id: /id, n: $index, genre: *item}
- name: release_styles
  parent: releases
  each: styles/style
  key: [release_id, n]
  columns: {release_id: /id, n: $index, style: *item}

# Credited artists get a row even without the dump of artists, whose fuller rows always win.
- name: artists
  each: //artist
  where: {$record: [release, master], id: }
  unless: {id: 0}
  key: id
  on_conflict: skip
  rest: drop
  columns: {id: *id, name: *text}
