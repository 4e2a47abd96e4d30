/** As far as git looks. */
const BINARY_PROBE_BYTES = 8000;

/** Git's test, and the only one: binary contents are neither merged nor shown by line. */
export const isBinary = (bytes: Uint8Array): boolean => bytes.subarray(0, BINARY_PROBE_BYTES).includes(0);
