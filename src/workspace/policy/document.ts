// The one reader of the JSON files that people write: policies and settings.
import { closeSync, openSync, readSync, statSync } from 'node:fs';
import jsonc, { type Node, type ParseError } from 'jsonc-parser';
import { errorMessage, SluiceError } from '../../base/errors.js';
import type { JsonDocument, JsonPath } from './input.js';
import { AMBIGUOUS_POINT } from './quantities.js';

const MAX_BYTES = 2 ** 20;
const MAX_DEPTH = 16;

export interface DocumentKind {
  /** Of its errors. */
  readonly code: string;
  /** What an error calls the file, and its contents. */
  readonly name: string;
  readonly holds: string;
  /** Only for a file that the person has just named, since a pipe with no writer would stop this process. */
  readonly mayBePipe: boolean;
}

/** Reads JSON with comments and trailing commas, and refuses what JSON readers disagree on. */
export function readDocument(file: string, kind: DocumentKind): JsonDocument & { readonly text: string } {
  const text = readText(file, kind);
  const placeOf = (offset: number): string => {
    const lines = text.slice(0, offset).split(/\r\n?|\n/);
    return `${file}:${lines.length}:${(lines.at(-1) as string).length + 1}`;
  };
  const refuse = (offset: number, cause: string, cure: string): SluiceError =>
    new SluiceError(kind.code, `${placeOf(offset)}: ${cause}.`, cure);

  let depth = 0;
  const enter = (offset: number): void => {
    if (++depth > MAX_DEPTH) throw refuse(offset, `nested more than ${MAX_DEPTH} deep`, 'Is this the right file?');
  };
  const leave = (): void => void depth--;
  jsonc.visit(text, { onObjectBegin: enter, onArrayBegin: enter, onObjectEnd: leave, onArrayEnd: leave });

  const errors: ParseError[] = [];
  const root = jsonc.parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  const [error] = errors;
  if (error) {
    const fault = jsonc.printParseErrorCode(error.error).replace(/\B[A-Z]/g, ' $&');
    const found = text.slice(error.offset, error.offset + Math.min(error.length, 40));
    throw refuse(
      error.offset,
      `${fault.toLowerCase()} at ${found ? JSON.stringify(found) : 'the end of the file'}`,
      'The file is one JSON object, with straight double quotes and plain numbers. Comments start with //.',
    );
  }
  if (!root) throw refuse(0, `the file holds no ${kind.holds}`, 'Write {} for the defaults.');

  const check = (node: Node): void => {
    const written = node.type === 'number' ? text.slice(node.offset, node.offset + node.length) : '';
    if (AMBIGUOUS_POINT.test(written)) {
      throw refuse(node.offset, `${written} is ambiguous`, 'Write thousands without a separator.');
    }
    const keys = new Set<unknown>();
    for (const child of node.children ?? []) {
      const key: unknown = node.type === 'object' ? child.children?.[0]?.value : child;
      if (keys.has(key)) throw refuse(child.offset, `${JSON.stringify(key)} is given twice`, 'Keep one of them.');
      keys.add(key);
      check(child);
    }
  };
  check(root);

  const place = (path: JsonPath): string => {
    const node = jsonc.findNodeAtLocation(root, [...path]);
    if (!node) return place(path.slice(0, -1));
    return placeOf((node.parent?.type === 'property' ? node.parent : node).offset);
  };
  return { value: jsonc.getNodeValue(root), place, text };
}

function readText(file: string, kind: DocumentKind): string {
  const bytes = readStart(file, MAX_BYTES + 1, kind);
  if (bytes.length > MAX_BYTES) {
    throw new SluiceError(kind.code, `The ${kind.name} ${file} is larger than 1 MiB.`, 'Is this the right file?');
  }
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new SluiceError(kind.code, `The ${kind.name} ${file} is not UTF-8 text.`, 'Save it as UTF-8.');
  }
}

/** A pipe has no size to check beforehand. */
function readStart(file: string, limit: number, kind: DocumentKind): Uint8Array {
  const bytes = new Uint8Array(limit);
  let descriptor: number | undefined;
  try {
    if (!kind.mayBePipe && !statSync(file).isFile()) throw new Error('it is not a regular file');
    descriptor = openSync(file, 'r');
    for (let length = 0; ; ) {
      const count = readSync(descriptor, bytes, length, limit - length, null);
      length += count;
      if (count === 0 || length === limit) return bytes.subarray(0, length);
    }
  } catch (error) {
    throw new SluiceError(
      kind.code,
      `Cannot read the ${kind.name} ${file}: ${errorMessage(error)}.`,
      'Check its path.',
    );
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
