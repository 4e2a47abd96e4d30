const GROWTH_PERCENT = 30;
/** A changed flag voids Node's code cache, so the change waits until start-up is over. */
const AFTER_MS = 2000;

/**
 * Where memory is plentiful, V8 lets the heap reach four times what is live, and a mount keeps a node for each file
 * that the kernel knows. Only the command does this, as a library leaves its host's settings alone.
 */
export function keepHeapTight(): void {
  setTimeout(async () => {
    const { setFlagsFromString } = await import('node:v8');
    setFlagsFromString(`--heap-growing-percent=${GROWTH_PERCENT}`);
  }, AFTER_MS).unref();
}
