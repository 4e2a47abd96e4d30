// An edge function as its users write one. It runs in workerd.
import { AgentFS } from 'sluicefs';
import { createServerlessAdapter } from 'sluicefs/serverless';
import { connect } from 'turso-serverless-1';

export default {
  async fetch(request, { url, authToken }) {
    const agent = await AgentFS.openWith(createServerlessAdapter(connect({ url, authToken })));
    await agent.fs.appendFile('/visits', await request.text());
    const visits = await agent.fs.readFile('/visits', 'utf8');
    await agent.close();
    return new Response(visits);
  },
};
