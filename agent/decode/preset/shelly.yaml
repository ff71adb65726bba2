# Shelly relays, meters and sensors of every generation.
# Base topic: shellies
# Source: Shelly's API documentation: the MQTT sections for generation 1, and EMData and EM1Data. The order of the
# columns is that of the meters' own CSV export.
routes:
  # Generation 2 and later, with "RPC status notifications over MQTT" on. A meter sends a row for each minute, whose
  # energies are no running totals, and so have a measurement of their own.
  - &single_phase
    topic: "shellies/{device...}/events/rpc"
    format: json
    when: {params.events.component: "em1data:*", params.events.event: data}
    measurement: shelly_energy
    topic_tag: false
    records: params.events.data.values
    time_field: params_events_data_ts
    interval_field: params_events_data_period
    tag_keys: params_events_component
    rename: {params_events_component: component}
    columns: [total_act_energy, total_act_ret_energy, lag_react_energy, lead_react_energy, max_act_power, min_act_power,
      max_aprt_power, min_aprt_power, max_voltage, min_voltage, avg_voltage, max_current, min_current, avg_current]
  - &three_phase
    <<: *single_phase
    when: {params.events.component: "emdata:*", params.events.event: data}
    columns: [a_total_act_energy, a_fund_act_energy, a_total_act_ret_energy, a_fund_act_ret_energy, a_lag_react_energy,
      a_lead_react_energy, a_max_act_power, a_min_act_power, a_max_aprt_power, a_min_aprt_power, a_max_voltage, a_min_voltage,
      a_avg_voltage, a_max_current, a_min_current, a_avg_current, b_total_act_energy, b_fund_act_energy, b_total_act_ret_energy,
      b_fund_act_ret_energy, b_lag_react_energy, b_lead_react_energy, b_max_act_power, b_min_act_power, b_max_aprt_power,
      b_min_aprt_power, b_max_voltage, b_min_voltage, b_avg_voltage, b_max_current, b_min_current, b_avg_current,
      c_total_act_energy, c_fund_act_energy, c_total_act_ret_energy, c_fund_act_ret_energy, c_lag_react_energy,
      c_lead_react_energy, c_max_act_power, c_min_act_power, c_max_aprt_power, c_min_aprt_power, c_max_voltage, c_min_voltage,
      c_avg_voltage, c_max_current, c_min_current, c_avg_current, n_max_current, n_min_current, n_avg_current]
  - &upkeep
    topic: "shellies/{device...}/events/rpc"
    format: ignore
    when: {params.events.event: [config_changed, scheduled_restart, "component_*", "ota_*", "ble.*"]}
    unless: {params.events.event: ["*push", "btn_*"]}
  - &notification
    topic: "shellies/{device...}/events/rpc"
    format: json
    measurement: shelly
    topic_tag: false
    records: "params.{component}"
    time_field: [ts, params_ts]
    tag_keys: component # An event names its own.
    drop: &dropped [id, "*by_minute*", "*minute_ts", time, "available_updates_*"]
    # A cover's state is text, and an input's true or false. A BLU sensor or a virtual component may have any value.
    split_types: [state, value]
    rename: {state_bool: state}
  # With "Generic status update over MQTT" on. These may repeat the notifications, so they are stored apart.
  - &status
    topic: "shellies/{device...}/status/{component}"
    format: json
    when: {"{component}": "*:*", payload: "{*"}
    unless: {"{component}": "*:*:*"}
    measurement: shelly_status
    topic_tag: false
    drop: *dropped
    split_types: [state, value]
    rename: {state_bool: state}
  - &online {topic: "shellies/{device...}/online", format: value, measurement: shelly, topic_tag: false, field: online, types: {online: boolean}}

  # Generation 1.
  - topic: "shellies/{device}/{rest...}"
    format: ignore
    when: {"{rest}": [command, "command/*", "*/command", "*/command/*", "*/set", rpc, announce, info, settings, "debug/*", "status/*", "ext_*s", "ext_*s_f"]}
  - &energy
    topic: "shellies/{device}/{component}/{channel}/energy"
    format: value
    measurement: shelly
    topic_tag: false
    unless: {"{component}": emeter}
    field: aenergy_total
    scale: {aenergy_total: 0.016666666666666666} # Watt-minutes to watt-hours.
  - {<<: *energy, topic: "shellies/{device}/{component}/energy"} # Of both relays together.
  - {topic: "shellies/{device}/{component}/{channel}/status", format: json, measurement: shelly, topic_tag: false}
  - {topic: "shellies/{device}/{component}/{channel}/{name}", format: value, measurement: shelly, topic_tag: false, field: "{name}", rename: {power: apower}, missing: {pos: -1}}
  - topic: "shellies/{device}/{component}/{channel}"
    format: value
    when: {"{component}": [relay, light, color, white], "{channel}": ["0", "1", "2", "3"]}
    measurement: shelly
    topic_tag: false
    field: output
    map: {output: {"on": true, "off": false, overpower: false}}
    types: {output: boolean}
  - {topic: "shellies/{device}/input/{channel}", format: value, measurement: shelly, topic_tag: false, tags: {component: input}, field: state, types: {state: boolean}}
  - {topic: "shellies/{device}/input_event/{channel}", format: json, measurement: shelly, topic_tag: false, tags: {component: input}, missing: {event: ""}}
  - {topic: "shellies/{device}/roller/{channel}", format: value, measurement: shelly, topic_tag: false, tags: {component: roller}, field: state}
  - {topic: "shellies/{device}/{name}/{channel}", format: value, when: {"{channel}": ["0", "1", "2", "3"]}, measurement: shelly, topic_tag: false, field: "{name}", missing: {"ext_*": 999}}
  - {topic: "shellies/{device}/{component}/{name}", format: value, measurement: shelly, topic_tag: false, field: "{name}", rename: {power: apower}, missing: {tilt: -1, vibration: -1}}
  - {topic: "shellies/{device}/status", format: json, measurement: shelly_status, topic_tag: false}
  - {topic: "shellies/{device}/{name}", format: value, measurement: shelly, topic_tag: false, field: "{name}"}

  # From generation 2, the prefix is the device's name alone, unless its owner has put the base topic before it.
  - {<<: *single_phase, topic: "{device...}/events/rpc"}
  - {<<: *three_phase, topic: "{device...}/events/rpc"}
  - {<<: *upkeep, topic: "{device...}/events/rpc"}
  - {<<: *notification, topic: "{device...}/events/rpc"}
  - {<<: *status, topic: "{device...}/status/{component}"}
  - {<<: *online, topic: "{device...}/online", when: {"{device}": ["shelly*", "*/shelly*"]}}
