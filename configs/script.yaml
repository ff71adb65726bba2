# A meter with a binary frame: seconds since 1970, tenths of a volt, watts, watt-hours; all big-endian.
inputs:
  local:
    type: mqtt
    url: ${MQTT_URL:-tcp://127.0.0.1:1883}

routes:
  - topic: "meter/{device}"
    format: script
    types: {watt_hours: integer}
    script: |
      function main(text, message) {
        const frame = new DataView(message.bytes.buffer)
        if (frame.byteLength !== 12) throw new Error("the frame has " + frame.byteLength + " bytes, not 12")
        return {
          measurement: "meter",
          time: frame.getUint32(0),
          fields: {volts: frame.getUint16(4) / 10, watts: frame.getInt16(6), watt_hours: frame.getUint32(8)},
        }
      }

sinks:
  readings:
    type: file
    dir: data/readings
