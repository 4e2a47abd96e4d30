// Usage: node many-files.js DIRECTORY COUNT PER_DIRECTORY BYTES
import { mkdirSync, writeFileSync } from 'node:fs';

const [root, ...numbers] = process.argv.slice(2);
const [count, perDirectory, bytes] = numbers.map(Number);
const content = Buffer.alloc(bytes, 'some words\n');
for (let i = 0; i < count; i++) {
  const directory = `${root}/d${Math.floor(i / perDirectory)}`;
  if (i % perDirectory === 0) mkdirSync(directory, { recursive: true });
  writeFileSync(`${directory}/f${i}`, content);
}
