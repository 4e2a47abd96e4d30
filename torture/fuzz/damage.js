import fc from 'fast-check';

/** A few edits to a message. Places wrap around, and most fall near its start, where the lengths and flags are. */
export const damage = fc.array(
  fc.record({
    kind: fc.constantFrom('cut', 'trim', 'set', 'set', 'fill', 'insert', 'drop'),
    at: fc.oneof(fc.nat(100), fc.nat(100_000)),
    byte: fc.oneof(fc.nat(255), fc.constantFrom(0, 0x7f, 0x80, 0xff)),
  }),
  { minLength: 1, maxLength: 3 },
);

const EDITS = {
  cut: (bytes, at) => bytes.subarray(0, at),
  trim: (bytes) => bytes.subarray(0, -1),
  set: (bytes, at, byte) => bytes.fill(byte, at, Math.min(bytes.length, at + 1)),
  fill: (bytes, at, byte) => bytes.fill(byte & 1 ? 0xff : 0, at, Math.min(bytes.length, at + 4)),
  insert: (bytes, at, byte) => Buffer.concat([bytes.subarray(0, at), Buffer.of(byte), bytes.subarray(at)]),
  drop: (bytes, at) => Buffer.concat([bytes.subarray(0, at), bytes.subarray(at + 1)]),
};

export const damaged = (message, edits) =>
  edits.reduce((bytes, { kind, at, byte }) => EDITS[kind](bytes, at % (bytes.length + 1), byte), Buffer.from(message));
