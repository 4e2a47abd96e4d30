// Usage: ADDRESS MEGABYTES. Answers every request with that much, from memory. Prints a line once it listens.
import { createServer } from 'node:http';
import { Readable } from 'node:stream';

const [address, megabytes] = [process.argv[2], Number(process.argv[3])];
const MEGABYTE = Buffer.alloc(1e6, 'sluice');

createServer((_, response) => {
  response.writeHead(200, { 'content-length': megabytes * MEGABYTE.length });
  Readable.from(Array(megabytes).fill(MEGABYTE)).pipe(response);
}).listen(80, address, () => console.log('listening'));
