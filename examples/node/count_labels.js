// Uploads a TFRecord file of any size, and counts the values of one integer feature as they return.
//
//   shapewire serve &
//   npm install && node count_labels.js 127.0.0.1:50051 ../data/shapes/1.0.0/shapes-test.* label
const fs = require("node:fs");
const { connect } = require("./shapewire");

async function main(address, file, name) {
  const request = { sources: [{ upload: { name: file } }], features: [{ name, type: "s64" }] };
  const upload = (await fs.promises.open(file)).createReadStream({ highWaterMark: 1 << 20 });
  const counts = new Map();
  for await (const { tensors } of connect(address).readRecords(request, upload)) {
    for (const label of tensors[name].values) counts.set(label, (counts.get(label) ?? 0) + 1);
  }
  for (const [label, count] of counts) console.log(`${label}: ${count}`);
}

if (process.argv.length !== 5) {
  console.error("usage: node count_labels.js ADDRESS FILE FEATURE");
  process.exit(2);
}
main(...process.argv.slice(2)).catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
