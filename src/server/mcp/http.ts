import { WebStandardStreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js';
import { MAX_MESSAGE_BYTES, type McpService } from './service.js';

/** Streamable HTTP without sessions: each request stands alone. Whoever mounts it must check who is calling. */
export function httpHandler(service: McpService): (request: Request) => Promise<Response> {
  return async (request) => {
    // GET would open a stream on which nothing is ever sent, and DELETE ends a session.
    if (request.method !== 'POST') return new Response(null, { status: 405, headers: { Allow: 'POST' } });
    const server = service.server();
    const transport = new WebStandardStreamableHTTPServerTransport({
      enableJsonResponse: true,
      maxRequestBodySize: MAX_MESSAGE_BYTES,
    });
    await server.connect(transport);
    try {
      return await transport.handleRequest(request);
    } finally {
      await server.close();
    }
  };
}
