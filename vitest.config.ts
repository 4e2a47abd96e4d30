import { defineConfig } from 'vitest/config';

// No test leaves this machine, and with extra certificates every Node takes three times as long to start.
delete process.env.NODE_EXTRA_CA_CERTS;

export default defineConfig({
  test: {
    include: ['src/**/*.test.ts', 'test/**/*.test.ts', 'examples/frameworks/test/*.test.ts'],
    // These only end a test that hangs; a busy machine must not reach them.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    // Native modules, mounts and signals all belong to a process, not to a thread.
    pool: 'forks',
    // Tests mostly wait for child processes, so no core is kept back for the runner.
    maxWorkers: '100%',
    experimental: { fsModuleCache: true },
  },
});
