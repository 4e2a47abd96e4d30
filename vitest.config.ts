import { configDefaults, defineConfig } from 'vitest/config';

// No test leaves this machine, and with extra certificates every Node takes three times as long to start.
delete process.env.NODE_EXTRA_CA_CERTS;

const NEED_EVERYTHING = ['test/docs/docs.test.ts', 'examples/frameworks/test/*.test.ts'];
const NEED_AGENTS = ['test/agents/*.test.ts'];
const NEED_THE_WEB = [
  'test/sdk/browser*.test.ts',
  'test/server/ui/*.test.ts',
  'test/package/install.test.ts',
  'test/promises/interface.test.ts',
];

/** Test files that run once scripts/test-build.js has built what they need. */
const afterBuilding = (name: string, needs: string[], include: string[], exclude: string[] = []) => ({
  extends: true as const,
  test: {
    name,
    include,
    exclude: [...configDefaults.exclude, ...exclude],
    provide: { needs },
    globalSetup: 'scripts/test-build.js',
  },
});

export default defineConfig({
  test: {
    projects: [
      { extends: true, test: { name: 'unit', include: ['src/**/*.test.ts'] } },
      afterBuilding('node', ['node'], ['test/**/*.test.ts'], [...NEED_THE_WEB, ...NEED_EVERYTHING, ...NEED_AGENTS]),
      afterBuilding('agents', ['node', 'agents'], NEED_AGENTS),
      afterBuilding('web', ['node', 'browser', 'page'], NEED_THE_WEB),
      afterBuilding('examples', ['node', 'browser', 'page', 'frameworks'], NEED_EVERYTHING),
    ],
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
