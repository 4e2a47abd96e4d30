// Names and contents come from an agent. On their way to a person they must stay text.

// Controls, lone surrogates (bytes that aren't UTF-8), line separators, and what reorders or hides text.
const UNSAFE = /[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}\u200b\u2060\ufeff\u{e0000}-\u{e007f}]/gu;
const ESCAPE = /\\(?:x([0-9a-f]{2})|u\{([0-9a-f]{1,5})\}|[\\ntr])/g;
const SHORT_ESCAPES: Record<string, string> = { '\n': '\\n', '\t': '\\t', '\r': '\\r' };
const SHORT_MEANINGS: Record<string, string> = { '\\n': '\n', '\\t': '\t', '\\r': '\r', '\\\\': '\\' };
const RAW_BYTE = 0xdc00;

/** One line that a terminal shows as it is. Escaping twice changes nothing more. */
export function printable(text: string): string {
  return text.replace(UNSAFE, (character) => {
    const code = character.codePointAt(0) as number;
    const isByte = code < 0x80 || (code >= RAW_BYTE + 0x80 && code <= RAW_BYTE + 0xff);
    const hex = (isByte ? code & 0xff : code).toString(16).padStart(2, '0');
    return SHORT_ESCAPES[character] ?? (isByte ? `\\x${hex}` : `\\u{${hex}}`);
  });
}

/** Like `printable`, but no two names look alike, and `parseName` gives the name back. */
export function printableName(name: string): string {
  return printable(name.replaceAll('\\', '\\\\'));
}

export function parseName(printed: string): string {
  return printed.replace(ESCAPE, (sequence, byte?: string, codePoint?: string) => {
    const hex = byte ?? codePoint;
    if (hex === undefined) return SHORT_MEANINGS[sequence] as string;
    const code = Number.parseInt(hex, 16);
    return String.fromCodePoint(byte !== undefined && code >= 0x80 ? RAW_BYTE + code : code);
  });
}

/** JSON on one line that parses to the same value, and is safe to show too. */
export function printableJson(value: unknown): string {
  const escapeUnit = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return JSON.stringify(value).replace(UNSAFE, (character) => character.split('').map(escapeUnit).join(''));
}

/** One word of a command that the person may paste into a shell. */
export function shellWord(word: string): string {
  return /^[\w@%+:,./-][\w@%+:,./=-]*$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}
