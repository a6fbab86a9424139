// Streams a packed f32 literal of any size and layout from the server's data root.
//
//   mkdir /tmp/literals && head -c 67108864 /dev/zero > /tmp/literals/zeros.bin
//   shapewire serve --data-root /tmp/literals &
//   npm install && node read_literal.js 127.0.0.1:50051 zeros.bin 'f32[4096,4096]{0,1}'
const { connect } = require("./shapewire");

async function main(address, path, shapeText) {
  // The helper asks for row-major order, and refuses a reply with any other layout.
  const { type, values } = await connect(address).readLiteral({ source: { path }, packed: { shapeText } });
  if (type !== "f32") throw new Error(`wanted f32, but got ${type}`);
  console.log(`${values.length} values, sum ${values.reduce((a, b) => a + b, 0)}`);
  console.log(`in row-major order, the first are ${values.subarray(0, 6).join(" ")}`);
}

if (process.argv.length !== 5) {
  console.error("usage: node read_literal.js ADDRESS FILE SHAPE");
  process.exit(2);
}
main(...process.argv.slice(2)).catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
