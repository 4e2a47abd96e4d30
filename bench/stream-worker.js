// Usage: node stream-worker.js FILE MEBIBYTES. Streams into the SDK and out again, and prints its peak memory in bytes.
import { randomBytes } from 'node:crypto';
import { pipeline } from 'node:stream/promises';
import { Workspace } from '../dist/index.js';

const [path, mebibytes] = [process.argv[2], Number(process.argv[3])];
const block = randomBytes(2 ** 20);
function* blocks() {
  // Copies, so that holding on to them would show.
  for (let i = 0; i < mebibytes; i++) yield Buffer.from(block);
}

const workspace = await Workspace.open({ path });
await pipeline(blocks, workspace.fs.createWriteStream('/large'));
let length = 0;
for await (const piece of workspace.fs.createReadStream('/large')) length += piece.length;
await workspace.close();
if (length !== mebibytes * block.length) throw new Error(`Read back ${length} bytes of ${mebibytes} MiB.`);
console.log(process.resourceUsage().maxRSS * 1024);
