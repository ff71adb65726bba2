// An edge node on Eclipse Tahu's client. Usage: node --eval SCRIPT BROKER_URL [PRIMARY_HOST]
//
// Each line of input is a number, which the device pump reports by alias alone; "full", which reports
// every type; or "compressed". It prints what it has done, a word to a line.
const [url, host] = process.argv.slice(1);
const client = require("sparkplug-client").newClient({
  serverUrl: url, username: "", password: "", groupId: "plant", edgeNode: "gw", clientId: "tahu-node", keepalive: 300,
});
const start = 1700000000000;
const kept = [];
let online = !host;

function births() {
  client.publishNodeBirth({ metrics: [{ name: "Node Control/Rebirth", type: "Boolean", value: false }] });
  client.publishDeviceBirth("pump", { metrics: [{ name: "Flow", alias: 7, type: "Int16", value: null }] });
  client.subscribeTopic("nothing", { qos: 0 }, () => console.log("born")); // The answer shows that the broker has them.
}

function report(n, isHistorical) {
  client.publishDeviceData("pump", { metrics: [{ alias: 7, type: "Int16", value: -n, timestamp: start + n, isHistorical }] });
}

const everyType = () => [
  ...Object.entries({
    Int8: -23, Int16: -30000, Int32: -2147483648, Int64: -9007199254740991, UInt8: 250, UInt16: 65535, UInt32: 4294967295,
    UInt64: 9007199254740991, Float: 23.4, Double: 0.1, Boolean: true, String: "é", Text: "", DateTime: start, Bytes: Buffer.from([1, 2]),
  }).map(([type, value]) => ({ name: type, type, value })),
  { name: "Stale", type: "Int32", value: null, properties: { Quality: { type: "Int32", value: 500 } } },
  { name: "Secret", type: "Int32", value: 1, isTransient: true },
  { name: "Set", type: "DataSet", value: { numOfColumns: 2, columns: ["a", "b"], types: ["Int8", "String"], rows: [[-1, "x"], [2, "y"]] } },
  { name: "Motor", type: "Template", value: { templateRef: "M", isDefinition: false, metrics: [{ name: "RPM", type: "Int32", value: 1450 }] } },
];

client.on("birth", () => {
  if (host) client.subscribeTopic("spBv1.0/STATE/" + host, { qos: 1 }, () => console.log("waiting"));
  else setImmediate(births); // After the client has subscribed to commands.
});
client.on("ncmd", (payload) => {
  if (payload.metrics.some((m) => m.name === "Node Control/Rebirth" && m.value === true)) births();
});

if (host) {
  // Tahu's own listener takes every message for protobuf, which a host's state is not.
  const [tahu] = client.client.listeners("message");
  client.client.removeListener("message", tahu).on("message", (topic, payload) => {
    if (!topic.startsWith("spBv1.0/STATE/")) return tahu(topic, payload);
    online = JSON.parse(payload).online;
    if (!online) return console.log("offline");
    births();
    kept.splice(0).forEach((n) => report(n, true));
  });
}

require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  if (line === "full") {
    client.publishNodeData({ timestamp: start, metrics: everyType() });
  } else if (line === "compressed") {
    client.publishNodeData({ timestamp: start + 1, metrics: [{ name: "Deflated", type: "Double", value: 1.5 }] }, { compress: true });
    client.publishNodeData({ timestamp: start + 2, metrics: [{ name: "Zipped", type: "Double", value: 2.5 }] }, { compress: true, algorithm: "gzip" });
  } else if (online) {
    report(Number(line));
  } else {
    kept.push(Number(line));
    console.log("kept");
  }
}).on("close", () => process.exit()); // Without a goodbye, so that the broker sends the will.
