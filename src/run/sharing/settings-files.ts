import { type Document, formatOf } from '../agents/documents.js';
import { scrubCondarc, scrubExports, scrubLines, scrubValue, scrubXml } from '../secrets/scrub.js';

/** Without one of these, a file is not worth loading a parser for. */
const SUSPECT = /token|secret|pass|pw|key|auth|cred|bearer|@|_[\w-]{16}/i;

/** A tool's file of settings without its secrets, by the kind of file that its name says. */
export async function scrubbed(path: string, text: string, hasVariable: (name: string) => boolean): Promise<string> {
  if (path.endsWith('.xml')) return scrubXml(text);
  if (/(\.sh|activate)$/.test(path)) return scrubExports(text);
  if (/(conda|mamba)rc$/.test(path)) return scrubLines(scrubCondarc(text), hasVariable);
  const kind = path.endsWith('conda-meta/state') ? '.json' : path.endsWith('cargo/config') ? '.toml' : path;
  const format = SUSPECT.test(text) ? await formatOf(kind) : undefined;
  const document = format?.parse(text);
  if (!format || !document) return scrubLines(text, hasVariable, path.endsWith('.properties'));
  const safe = scrubValue(document) as Document;
  // Written anew even for a comment, where an old token is often left.
  const comments = text.match(/#.*/g)?.join('\n') ?? '';
  const isSame = JSON.stringify(safe) === JSON.stringify(document) && scrubLines(comments, hasVariable) === comments;
  return isSame ? text : format.write(safe);
}
