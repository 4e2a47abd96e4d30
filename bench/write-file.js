// Usage: node write-file.js PATH MEBIBYTES. The bytes are random, so nothing can store them as holes.
import { randomBytes } from 'node:crypto';
import { closeSync, fstatSync, fsyncSync, openSync, writeFileSync } from 'node:fs';

const [path, mebibytes] = process.argv.slice(2);
const block = randomBytes(2 ** 20);
const file = openSync(path, 'w');
for (let written = 0; written < Number(mebibytes); written++) writeFileSync(file, block);
fsyncSync(file);
console.log(fstatSync(file).size);
closeSync(file);
