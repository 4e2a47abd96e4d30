import { closeSync, openSync, readSync } from 'node:fs';
import jsonc, { type Node, type ParseError } from 'jsonc-parser';
import { errorMessage, SluiceError } from '../../base/errors.js';
import type { Policy } from '../../fs/policy/policy.js';
import { type JsonPath, type PolicyDocument, parsePolicyDocument } from './input.js';
import { AMBIGUOUS_POINT } from './quantities.js';

const MAX_BYTES = 2 ** 20;
const MAX_DEPTH = 16;

export const readPolicyFile = (file: string): Policy => parsePolicyDocument(readDocument(file));

/** Reads JSON with comments and trailing commas, and refuses what JSON readers disagree on. */
function readDocument(file: string): PolicyDocument {
  const text = readText(file);
  const placeOf = (offset: number): string => {
    const lines = text.slice(0, offset).split(/\r\n?|\n/);
    return `${file}:${lines.length}:${(lines.at(-1) as string).length + 1}`;
  };
  const refuse = (offset: number, cause: string, cure: string): SluiceError =>
    new SluiceError('bad-policy', `${placeOf(offset)}: ${cause}.`, cure);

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
    const kind = jsonc.printParseErrorCode(error.error).replace(/\B[A-Z]/g, ' $&');
    const found = text.slice(error.offset, error.offset + Math.min(error.length, 40));
    throw refuse(
      error.offset,
      `${kind.toLowerCase()} at ${found ? JSON.stringify(found) : 'the end of the file'}`,
      'A policy is one JSON object, with straight double quotes and plain numbers. Comments start with //.',
    );
  }
  if (!root) throw refuse(0, 'the file holds no policy', 'Write {} for the default one.');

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
  return { value: jsonc.getNodeValue(root), place };
}

function readText(file: string): string {
  const bytes = readStart(file, MAX_BYTES + 1);
  if (bytes.length > MAX_BYTES) {
    throw new SluiceError('bad-policy', `The policy ${file} is larger than 1 MiB.`, 'Is this the right file?');
  }
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new SluiceError('bad-policy', `The policy ${file} is not UTF-8 text.`, 'Save it as UTF-8.');
  }
}

/** A pipe has no size to check beforehand. */
function readStart(file: string, limit: number): Uint8Array {
  const bytes = new Uint8Array(limit);
  let descriptor: number | undefined;
  try {
    descriptor = openSync(file, 'r');
    for (let length = 0; ; ) {
      const count = readSync(descriptor, bytes, length, limit - length, null);
      length += count;
      if (count === 0 || length === limit) return bytes.subarray(0, length);
    }
  } catch (error) {
    throw new SluiceError('bad-policy', `Cannot read the policy ${file}: ${errorMessage(error)}.`, 'Check its path.');
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
