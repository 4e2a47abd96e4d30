import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { Miniflare } from 'miniflare';

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

/** Bundles a Worker with Wrangler's conditions. Nothing from `node:` is left out, so importing it fails the build. */
export async function bundleWorker(entry, conditions = ['workerd', 'worker', 'browser']) {
  const { outputFiles } = await build({
    entryPoints: [here(entry)],
    bundle: true,
    write: false,
    format: 'esm',
    target: 'es2024',
    conditions,
    external: ['cloudflare:workers'],
    alias: { vitest: here('portable-runner.ts') },
    logLevel: 'silent',
  });
  return outputFiles[0].text;
}

export function startWorker(script, options = {}) {
  return new Miniflare({
    cf: false,
    host: '127.0.0.1',
    modules: [{ type: 'ESModule', path: 'worker.js', contents: script }],
    compatibilityDate: '2024-09-23',
    compatibilityFlags: ['nodejs_compat'],
    ...options,
  });
}
