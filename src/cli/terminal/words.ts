import prettyBytes from 'pretty-bytes';

export function count(number: number, noun: string): string {
  return `${number} ${noun}${number === 1 ? '' : 's'}`;
}

/** `2025-03-01 14:05:09`, in the local time zone. */
export function localTime(time: Date | string | number): string {
  const date = new Date(time);
  const shifted = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return shifted.toISOString().slice(0, 19).replace('T', ' ');
}

export const sizeOf = (bytes: number): string => prettyBytes(bytes, { binary: true });
