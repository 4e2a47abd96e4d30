// What the examples take for granted.
import { readFileSync } from 'node:fs';
import { makeProject } from '../support/sluice.js';
import { inCheckout } from './examples.js';

const manifest = { name: 'app', version: '1.0.0' };

export const nodeProject = (files = {}) =>
  makeProject({
    'package.json': JSON.stringify({ ...manifest, scripts: { test: 'cat src/a.ts' } }),
    'package-lock.json': JSON.stringify({ ...manifest, lockfileVersion: 3, packages: { '': manifest } }),
    'src/a.ts': 'old\n',
    ...files,
  });

export const channelJob = (files = {}) =>
  makeProject({
    'data.csv': readFileSync(inCheckout('examples/channel/data.csv')),
    'job.py': readFileSync(inCheckout('examples/channel/job.py')),
    ...files,
  });

/** A line of what that job makes of its data. */
export const FITTED = 'IV,11,7.50,0.50,3.00';
