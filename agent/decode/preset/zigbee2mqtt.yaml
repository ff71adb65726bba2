# Zigbee2MQTT's devices and groups, with JSON output.
# Base topic: zigbee2mqtt
# Source: "MQTT Topics and Messages" in Zigbee2MQTT's guide.
routes:
  - {topic: "zigbee2mqtt/bridge/#", format: ignore}
  - topic: "zigbee2mqtt/{device...}/availability"
    format: json
    when: {state: "*"}
    measurement: zigbee
    topic_tag: false
    field: online
    keep: online_state
    map: {online_state: &availability {online: true, offline: false}}
    types: {online_state: boolean}
    rename: {online_state: online}
  # Version 1 sends the bare word.
  - {topic: "zigbee2mqtt/{device...}/availability", format: value, measurement: zigbee, topic_tag: false, field: online, map: {online: *availability}, types: {online: boolean}}
  - {topic: "zigbee2mqtt/{device...}", format: ignore, when: {"{device}": ["*/set", "*/set/*", "*/get", "*/get/*"]}}
  # Bare values below a device, such as its action, repeat a part of its JSON.
  - {topic: "zigbee2mqtt/{device...}", format: ignore, when: {"{device}": "*/*"}, unless: {payload: "{*"}}
  - topic: "zigbee2mqtt/{device...}" # A name may have slashes.
    format: json
    measurement: zigbee
    topic_tag: false
    missing: {action: ""}
    # Makers disagree on the types of these settings.
    split_types: [power_outage_memory, child_lock, window_detection, "*sensitivity", volume, melody, alarm]
    # last_seen can stand still while the state changes, so records get the receive time.
    drop: [last_seen, elapsed, update_available, update_state, update_progress, update_remaining, update_installed_version, "update_latest_*",
      device_friendlyName, device_model, device_type, device_ieeeAddr, device_networkAddress,
      "device_manufacturer*", device_powerSource, "device_*Version", device_dateCode, device_softwareBuildID]
