import picomatch from 'picomatch';
import { errorMessage, SluiceError } from '../../base/errors.js';
import { pathParts } from '../../base/paths.js';

// A path that can match nothing would silently guard nothing, so each likely slip is an error.

const ROOT = 'workspace';
/** The time to read nested groups grows with the cube of their number. */
const MAX_GROUPS = 32;

/** All that shows as nothing, or as a space without being one. */
const INVISIBLE = /(?! )[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/u;

const refuse = (text: string, why: string, cure: string): SluiceError =>
  new SluiceError('bad-policy', `${JSON.stringify(text)} ${why}.`, cure);

/** `/workspace/a/` becomes `/a`. */
export function normalizePrefix(written: string): string {
  const text = written.trim();
  if (text.includes('\\')) throw refuse(text, 'has a backslash', 'Separate directories with /.');
  const parts = partsOf(text);
  if (!text.startsWith('/') || parts[0] !== ROOT) throw outside(text, parts);
  if (/[*?[\]{}]/.test(text)) {
    throw refuse(text, 'has glob characters', 'A prefix covers all that is below it. For a pattern, use "glob".');
  }
  if (text !== text.normalize()) {
    throw refuse(
      text,
      'has an accent stored apart from its letter (Unicode NFD), so it would miss the same name as typed',
      'Type the path again. A "glob" covers both spellings.',
    );
  }
  return `/${parts.slice(1).join('/')}`;
}

/** `/workspace/a/*.pem` becomes `a/*.pem`, and `/workspace/*.pem` becomes `./*.pem`, which keeps it at the root. */
export function normalizeGlob(written: string): string {
  const text = written.trim();
  if (/\\(?![[\]{}()!+@])/.test(text)) throw refuse(text, 'has a backslash', 'Separate directories with /.');
  const parts = partsOf(text);
  if (text.startsWith('~/') || (text.startsWith('/') && parts[0] !== ROOT)) throw outside(text, parts);
  const below = text.startsWith('/') ? parts.slice(1) : parts;
  if (text === '') throw refuse(text, 'is empty', 'Write a pattern such as "**/.env".');
  if (below.length === 0) return '**';
  // A shell's [!a] is all but a. The glob library would take the ! for a letter.
  const glob = below.join('/').replace(/(?<!\\)\[!/g, '[^');
  if (glob.startsWith('!')) {
    throw refuse(text, 'is negated', 'A glob can only take away. Name what it should cover, or grant with a prefix.');
  }
  if (/(?<!\\)\(\?/.test(glob)) throw refuse(text, 'has "(?", as a regular expression does', 'Write \\( for a "(".');
  if (glob.split('(').length - 1 > MAX_GROUPS) {
    throw refuse(text, `has more than ${MAX_GROUPS} parentheses`, 'Split it into several rules.');
  }
  try {
    picomatch.makeRe(glob, { strictBrackets: true, debug: true });
  } catch (error) {
    throw refuse(text, `is not a glob (${errorMessage(error)})`, 'Close each bracket, or escape it with a backslash.');
  }
  return below.length === 1 && /^\.?\//.test(text) ? `./${glob}` : glob;
}

function partsOf(text: string): string[] {
  const code = INVISIBLE.exec(text)?.[0].codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0');
  if (code)
    throw refuse(
      text,
      `has a control or invisible character (U+${code})`,
      'Type the path again. In a glob, ? stands for any character.',
    );
  const parts = pathParts(text).filter((part) => part !== '.');
  if (parts.includes('..')) throw refuse(text, 'has a ".." in it', 'Write the path that it leads to.');
  return parts;
}

function outside(text: string, parts: readonly string[]): SluiceError {
  const below = parts[0]?.toLowerCase() === ROOT || parts[0] === '~' ? parts.slice(1) : parts;
  const guess = JSON.stringify(['', ROOT, ...below].join('/'));
  return refuse(
    text,
    'is not under /workspace',
    `/workspace stands for the root of the project or channel, wherever that is. Did you mean ${guess}?`,
  );
}
