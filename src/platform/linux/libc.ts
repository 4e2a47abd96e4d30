import { createRequire } from 'node:module';
import type Koffi from 'koffi';

type NativeFunction = (...args: unknown[]) => number;

let library: { koffi: typeof Koffi; libc: ReturnType<typeof Koffi.load> } | undefined;

/** Loaded at first use, so that importing Sluice costs nothing on systems that never need it. */
function native(): NonNullable<typeof library> {
  if (!library) {
    const koffi = createRequire(import.meta.url)('koffi') as typeof Koffi;
    library = { koffi, libc: koffi.load(null) };
  }
  return library;
}

export const ffi = (): typeof Koffi => native().koffi;
export const lastErrno = (): number => native().koffi.errno();

/** A C library function by its prototype. Failure is the function's own result, with `lastErrno()` beside it. */
export function libcFunction(prototype: string): NativeFunction {
  let bound: NativeFunction | undefined;
  return (...args) => {
    bound ??= native().libc.func(prototype) as NativeFunction;
    return bound(...args);
  };
}
