import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { SluiceError } from '../../base/errors.js';
import { MAX_MESSAGE_BYTES, type McpService } from './service.js';

/** Serves one client until it leaves or `stopped` resolves. What it has asked by then is still answered. */
export async function serveStdio(
  service: McpService,
  stopped: Promise<unknown>,
  onFault: (error: Error) => void,
): Promise<void> {
  const server = service.server();
  server.onerror = onFault;
  const ended = new Promise<void>((resolve, reject) => {
    process.stdin.once('end', resolve).once('error', reject);
    process.stdout.once('error', () => resolve());
    // The transport closes by itself only when a message is too large.
    const cure = 'Write a large file in parts, with append.';
    server.onclose = () => reject(new SluiceError('EFBIG', 'The client sent a message of over 16 MiB.', cure));
  });
  await server.connect(new StdioServerTransport(process.stdin, process.stdout, { maxBufferSize: MAX_MESSAGE_BYTES }));
  try {
    await Promise.race([ended, stopped]);
  } finally {
    process.stdin.destroy();
    await service.finished();
    await server.close();
  }
}
