import { existsSync } from 'node:fs';
import { isWithin } from '../../../base/paths.js';
import { listLive } from '../../../mount/registry.js';
import { explainUnreadable } from '../../../storage/sqlite/cipher.js';
import {
  type Entry,
  isMadeHere,
  lastUsed,
  listWorkspaces,
  opensUnchanged,
  projectOf,
  protectionOf,
  sizeOnDisk,
} from '../../../workspace/catalog/catalog.js';
import { sizeOfHome } from '../../../workspace/catalog/home-contents.js';
import { readActivity, type Summary, withNotedSummary } from '../../../workspace/catalog/summary.js';
import { givenKey } from '../../given-key.js';
import { ANY_KIND, withWorkspace } from '../../open.js';
import { showActivity } from '../../terminal/activity.js';
import { printable } from '../../terminal/escape.js';
import { notice, printJsonArray, printTable } from '../../terminal/output.js';
import { localTime, sizeOf } from '../../terminal/words.js';

const PROMPT_WIDTH = 40;
const AGENT_WIDTH = 20;
const UNKNOWN = { agent: null, lastPrompt: null, changes: null };

type Listed = Awaited<ReturnType<typeof describe>>;

export async function ls(options: { json?: boolean }): Promise<void> {
  showActivity('Looking at the workspaces');
  const live = new Set(listLive().map(({ workspace }) => workspace));
  const workspaces: Listed[] = [];
  for (const entry of listWorkspaces()) workspaces.push(await describe(entry, live.has(entry.path)));
  workspaces.sort((a, b) => nearness(b) - nearness(a));
  if (options.json) return printJsonArray(workspaces);
  if (workspaces.length === 0) return notice('There are no workspaces.', ['Start one: sluice run -- COMMAND']);
  return printTable(
    ['ID', 'LAST USED', 'AGENT', 'LAST PROMPT', 'UNAPPLIED', 'SIZE', 'PROJECT'],
    workspaces.map(({ id, base, encrypted, live, size, usedAt, agent, lastPrompt, changes }) => [
      encrypted ? `${id} (encrypted)` : id,
      live ? 'live now' : localTime(usedAt),
      shortened(agent, AGENT_WIDTH),
      shortened(lastPrompt, PROMPT_WIDTH),
      String(changes ?? '?'),
      sizeOf(size),
      base === null ? '-' : `${base}${existsSync(base) ? '' : ' (gone)'}`,
    ]),
  );
}

async function describe(entry: Entry, live: boolean) {
  const { id, path } = entry;
  const isPlain = protectionOf(path) !== 'encrypted';
  // No workspace is open now, so a header can safely be read to tell an encrypted file from a non-database.
  const encrypted = !isPlain && ['needs-key', 'turso-encryption'].includes(explainUnreadable(path, false).code);
  const fresh = (): Promise<Summary> => summarize(entry, encrypted);
  // A live one's home grows while its file rests.
  const { homeSize, ...summary } = await (isPlain && !live ? withNotedSummary(path, fresh) : fresh());
  const [base, size, usedAt] = [projectOf(path) ?? null, sizeOnDisk(path) + homeSize, lastUsed(path).toISOString()];
  return { id, path, base, encrypted, live, size, usedAt, ...summary, homeSize };
}

/** One that can't be read is still listed. Any command that names it says what is wrong. */
async function summarize(entry: Entry, isEncrypted: boolean): Promise<Summary> {
  const homeSize = sizeOfHome(entry.path);
  const { key, keyFile } = givenKey();
  if (!(isEncrypted ? (key ?? keyFile) : opensUnchanged(entry.path))) return { ...UNKNOWN, homeSize };
  const found = await withWorkspace(
    entry,
    async (workspace) => {
      const unapplied = workspace.isChannel ? workspace.unextracted() : workspace.changes();
      const changes = await unapplied.then(
        ({ length }) => length,
        () => null,
      );
      return { ...(await readActivity(workspace.core)), changes };
    },
    ANY_KIND,
  ).catch(() => UNKNOWN);
  return { ...found, homeSize };
}

/** Higher for a project that is closer around the current directory, and zero for any other. */
function nearness({ path, base }: Listed): number {
  if (base === null) return isMadeHere(path) ? 1 : 0;
  return isWithin(process.cwd(), base) ? 1 + base.length : 0;
}

function shortened(text: string | null, width: number): string {
  const characters = [...printable(text?.replace(/\s+/g, ' ').trim() || '-')];
  return characters.length > width ? `${characters.slice(0, width - 3).join('')}...` : characters.join('');
}
