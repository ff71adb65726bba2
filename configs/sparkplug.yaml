# Sparkplug B edge nodes. With SPARKPLUG_HOST set to the primary host ID that they wait for, they keep
# their data while the agent is away; leave it unset if a SCADA system is that host.
inputs:
  in:
    type: mqtt
    url: ${MQTT_URL:-tcp://127.0.0.1:1883}
    sparkplug_host: ${SPARKPLUG_HOST:-}

routes:
  - {topic: "spBv1.0/#", format: sparkplug}

sinks:
  out:
    type: file
    dir: out
