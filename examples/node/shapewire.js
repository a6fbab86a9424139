// Calls the Decoder and Records services, using only protos/. To use it elsewhere, copy it and
// the protos, and change `includeDirs` below.
//
// Every call gives tensors of one form, described beside `Tensor` in decoder.proto:
//
//   type, dimensions   such as "f32" and [64, 10]
//   values             a typed array in row-major order, or Buffers for "string". Undefined for
//                      a type that JavaScript lacks, such as "bf16"
//   bytes              the elements' little-endian bytes, for any type but "string"
//   rowSplits          for a ragged feature, an array of numbers for each level
//   recordDimensions   with several levels, the sizes of each record, such as an image's
const { once } = require("node:events");
const path = require("node:path");
const grpc = require("@grpc/grpc-js");
const loader = require("@grpc/proto-loader");

const CHUNK_BYTES = 1 << 20;
const ARRAYS = {
  pred: Uint8Array,
  s8: Int8Array,
  s16: Int16Array,
  s32: Int32Array,
  s64: BigInt64Array,
  u8: Uint8Array,
  u16: Uint16Array,
  u32: Uint32Array,
  u64: BigUint64Array,
  f32: Float32Array,
  f64: Float64Array,
};

const definition = loader.loadSync("shapewire/v1/decoder.proto", {
  includeDirs: [path.join(__dirname, "../../protos")],
  longs: Number,
  enums: String,
  defaults: true,
});
const { Decoder, Records } = grpc.loadPackageDefinition(definition).shapewire.v1;

// Requests, features and images are the protos' messages, with their fields in camel case.
// `upload` is an iterable of bytes, such as a file's stream, for one source `{ upload: {} }`.
function connect(address, { token, credentials = grpc.credentials.createInsecure() } = {}) {
  const decoder = new Decoder(address, credentials);
  const records = new Records(address, credentials, { channelOverride: decoder.getChannel() });
  const metadata = new grpc.Metadata();
  if (token) metadata.set("authorization", `Bearer ${token}`);

  function batch(method, request) {
    return new Promise((resolve, reject) => {
      decoder[method](request, metadata, (error, reply) => (error ? reject(error) : resolve(reply)));
    }).then(tensorsByName);
  }

  async function* runs(method, header, upload, features) {
    for await (const run of exchange(records[method](metadata), header, upload)) {
      const { count, dropped } = run.header;
      yield { count, dropped, tensors: count ? columnsByName(features, run.tensors) : {} };
    }
  }

  return {
    // Each of these gives tensors by name, up to 4 MiB.
    parseExamples: (examples, features) => batch("parseExamples", { examples, features }),
    decodeImages: (images, image) => batch("decodeImages", { images, image }),

    // Each of these takes any size, and yields runs: { count, dropped, tensors }.
    parseExamplesStream(examples, features) {
      const { input, upload } = layOutStrings(examples);
      return runs("parseExamples", { features, input }, upload, features);
    },
    decodeImagesStream(images, image = {}) {
      const { input, upload } = layOutStrings(images);
      return runs("decodeImagesStream", { image, input }, upload, [{ name: "images", image }]);
    },
    readRecords(request, upload = []) {
      const features = request.features?.length ? request.features : [{ name: "records" }];
      return runs("readRecords", request, upload, features);
    },

    // Gives one tensor of any size.
    async readLiteral(request, upload = []) {
      const call = decoder.readLiteralStream(metadata);
      let literal;
      for await (const { tensors } of exchange(call, { ...request, rowMajor: true }, upload)) {
        [literal] = tensors;
      }
      return literal;
    },

    close: () => decoder.close(),
  };
}

// Yields each header of the reply with its tensors. It reads while it writes, since a server
// whose reply is not read stops taking the upload.
async function* exchange(call, header, upload) {
  const stopped = new AbortController();
  let uploadError;
  call.on("error", () => {}); // The loop below throws it, if that is still running.
  write(call, header, upload, stopped.signal).catch((error) => {
    uploadError = error;
    call.cancel();
  });
  try {
    yield* read(call);
  } catch (error) {
    throw error.code === grpc.status.CANCELLED ? (uploadError ?? error) : error;
  } finally {
    stopped.abort();
    call.cancel();
  }
}

async function write(call, header, upload, signal) {
  let totalBytes = 0;
  call.write({ header });
  for await (const block of upload) {
    if (!(block instanceof Uint8Array)) throw new TypeError("an upload must yield Buffers");
    for (let at = 0; at < block.length; at += CHUNK_BYTES) {
      signal.throwIfAborted();
      const chunk = Buffer.from(block.subarray(at, at + CHUNK_BYTES)); // `block` may be reused.
      if (!call.write({ chunk })) await once(call, "drain", { signal });
    }
    totalBytes += block.length;
  }
  call.end({ end: { totalBytes } });
}

async function* read(frames) {
  let announced = null; // The header whose bytes are arriving, and a buffer for each tensor.
  let unfilled = [];
  let received = 0;
  for await (const { header, chunk, end } of frames) {
    if (header) {
      if (announced) throw new Error("a header came before the last one's bytes");
      const infos = header.tensors ?? [header.tensor];
      announced = { header, infos, buffers: infos.map((info) => new Uint8Array(byteSize(info))) };
      unfilled = announced.buffers.filter((buffer) => buffer.length);
    }
    for (let at = 0; at < chunk.length; ) {
      if (!unfilled.length) throw new Error("the reply has more bytes than it announced");
      const piece = chunk.subarray(at, at + unfilled[0].length);
      unfilled[0].set(piece);
      unfilled[0] = unfilled[0].subarray(piece.length);
      if (!unfilled[0].length) unfilled.shift();
      at += piece.length;
    }
    received += chunk.length;
    if (announced && !unfilled.length) {
      const { header, infos, buffers } = announced;
      announced = null;
      yield { header, tensors: infos.map((info, at) => announcedTensor(info, buffers[at])) };
    }
    // Only the End proves that the reply is whole.
    if (end?.totalBytes === received && !announced) return;
  }
  throw new Error(`the reply stopped after ${received} bytes, with no matching End`);
}

function layOutStrings(items) {
  const offsets = new BigInt64Array(items.length + 1);
  items.forEach((item, at) => (offsets[at + 1] = offsets[at] + BigInt(item.length)));
  const data = Buffer.concat(items);
  const input = { dimensions: [items.length], dataBytes: data.length };
  return { input, upload: [new Uint8Array(offsets.buffer), data] };
}

function elementCount({ dimensions }) {
  return dimensions.reduce((product, size) => product * size, 1);
}

function byteSize({ array, strings }) {
  if (strings) return 8 * (elementCount(strings) + 1) + strings.dataBytes;
  const bits = array.elementType.match(/\d+/)?.[0] ?? 8; // PRED has no number in its name.
  return elementCount(array) * Math.ceil(bits / 8);
}

function announcedTensor({ array, strings }, bytes) {
  if (strings) {
    const offsets = Array.from(new BigInt64Array(bytes.buffer, 0, elementCount(strings) + 1), Number);
    const data = Buffer.from(bytes.buffer, 8 * offsets.length);
    const values = offsets.slice(1).map((end, at) => data.subarray(offsets[at], end));
    return { type: "string", dimensions: strings.dimensions, values };
  }
  const order = array.layout.minorToMajor;
  if (order.some((axis, at) => axis !== order.length - 1 - at)) {
    throw new Error(`wanted a row-major array, but its layout is {${order}}`);
  }
  return arrayOver(array.elementType.toLowerCase(), array.dimensions, bytes);
}

// `bytes` must have its whole ArrayBuffer to itself, which also aligns it.
function arrayOver(type, dimensions, bytes) {
  return { type, dimensions, values: ARRAYS[type] && new ARRAYS[type](bytes.buffer), bytes };
}

function tensorsByName(reply) {
  const entries = Object.entries(reply.tensors).map(([name, tensor]) => {
    const { type, dimensions, data, strings, rowSplits, recordDimensions } = tensor;
    // `data` lies anywhere in the message's Buffer, where a typed array cannot start. So copy it.
    const elements =
      type === "string"
        ? { type, dimensions, values: strings }
        : arrayOver(type, dimensions, new Uint8Array(data));
    return [name, { ...elements, rowSplits: rowSplits.map((level) => level.splits), recordDimensions }];
  });
  return Object.fromEntries(entries);
}

// Groups a run's tensors, which come in the order that RecordRun gives.
function columnsByName(features, tensors) {
  const numbers = () => Array.from(tensors.shift().values, Number);
  const sent = features.filter((feature) => !feature.isOnlyChecked);
  const entries = sent.map(({ name, dimensions = [], image }) => {
    const sizes = image && !image.height ? [...dimensions, -1, -1] : dimensions;
    const levels = sizes.map(Number).lastIndexOf(-1) + 1;
    const elements = tensors.shift();
    const rowSplits = Array.from({ length: levels }, numbers);
    return [name, { ...elements, rowSplits, recordDimensions: levels > 1 ? numbers() : [] }];
  });
  return Object.fromEntries(entries);
}

module.exports = { connect };
