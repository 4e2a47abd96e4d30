// Taking the secrets out of a tool's settings, and leaving the rest as it was written.
import { isStandIn } from '../models/keys.js';
import { holdsSecret, isSecretName, whySecret, withoutUserInfo } from './marks.js';

/** A key and its value in INI, TOML, YAML or properties. npm's keys hold colons, so `=` is tried first. */
const ASSIGNMENT = /([\w.-]+)["']?(?:\s*=\s*|:\s+|:$|\s+(?="))["']?((?:[^\s"',}]|(?<=\$\{\w+)\})*)/g;
/** In Java's properties, a bare colon or a space separates them too. */
const PROPERTY = /^\s*[#!]?\s*([\w.-]+)\s*[=:\s]\s*(.*)/g;
const REFERENCE = /^(?:\$\{?|\{env:)(\w+)\}?$/;
const SECTION = /^\s*\[[^=]*\]\s*$/;
const COMMENT = /^\s*[#;]/;

/** For a file of lines. A setting that only names a variable stays if the command gets that variable. */
export function scrubLines(text: string, hasVariable: (name: string) => boolean, isProperties = false): string {
  const kept: string[] = [];
  let continues: ((line: string) => boolean) | undefined;
  for (const line of text.split(/(?<=\n)/)) {
    if (continues?.(line)) continue;
    continues = undefined;
    const plain = withoutUserInfo(line);
    const isSecret =
      !SECTION.test(plain) &&
      [...plain.trimEnd().matchAll(isProperties ? PROPERTY : ASSIGNMENT)].some(([, name = '', value = '']) => {
        const variable = REFERENCE.exec(value)?.[1];
        if (variable !== undefined) return isSecretName(name) && !hasVariable(variable);
        return whySecret(name, value || 'on the next lines') !== undefined;
      });
    // An old token is often left in a comment.
    if (COMMENT.test(line) && !line.startsWith('#!')) kept.push(isSecret || holdsSecret(line) ? '' : line);
    else if (isSecret || holdsSecret(plain)) continues = restOfValue(line);
    else kept.push(plain);
  }
  return kept.join('');
}

/** Tells the lines that belong to the value which begins on `first`. */
function restOfValue(first: string): (line: string) => boolean {
  const indent = (line: string): number => line.search(/\S/);
  const quotes = /"""|'''/.exec(first)?.[0];
  let isQuoted = quotes !== undefined && first.split(quotes).length === 2;
  let previous = first;
  return (line) => {
    const belongs = isQuoted || /\\\r?\n$/.test(previous) || indent(line) > indent(first);
    if (quotes && line.includes(quotes)) isQuoted = false;
    previous = line;
    return belongs;
  };
}

/** For a script that sets an environment up. Only what it exports as plain text is touched. */
export const scrubExports = (text: string): string =>
  text.replace(/^([ \t]*)export (\w+)=["']?([^$`\n]*?)["']?$/gm, (line, indent, name, value) =>
    whySecret(name, value) ? `${indent}:` : line,
  );

/** Conda takes a token as the start of a channel's path. */
export const scrubCondarc = (text: string): string => text.replace(/(?<=:\/\/[^\s/]+)\/t\/[^\s/]+/g, '');

/** For Maven's settings. Its proxies go too, since the run's network uses the person's own. */
export function scrubXml(text: string): string {
  return withoutUserInfo(text)
    .replace(/<!--.*?-->/gs, (comment) => (/password|token|secret/i.test(comment) ? '' : comment))
    .replace(/<(servers|proxies)>.*?<\/\1>/gs, '')
    .replace(/<([\w.-]+)>((?:[^<]|<!\[CDATA\[.*?\]\]>)*)<\/\1>/gs, (element, name, value) =>
      whySecret(name, value.trim()) ? '' : element,
    );
}

/** For parsed settings. */
export function scrubValue(value: unknown, name = ''): unknown {
  if (typeof value === 'string') {
    if (isStandIn(value) || REFERENCE.test(value)) return value;
    return whySecret(name, withoutUserInfo(value)) ? undefined : withoutUserInfo(value);
  }
  // In a command line, an option names the word after it.
  if (Array.isArray(value))
    return value.map((item, index) => scrubValue(item, /^--.*/.exec(String(value[index - 1]))?.[0]) ?? '');
  if (!isRecord(value)) return value;
  const entries = Object.entries(value).map(([key, item]) => [key, scrubValue(item, key === 'value' ? name : key)]);
  return Object.fromEntries(entries.filter(([, item]) => item !== undefined));
}

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof Date);
