// Work for any directory. A job builds its fixtures and gives shell scripts, which start at the project's top:
// `prepare`, then `command`, which alone is timed, then `check`, which must print the same on every target.
import { NPM_CI } from './fixtures.js';
import { quoted } from './processes.js';

const countFiles = (directory) => `find ${directory} -type f | wc -l`;

async function unpacking(fixtures) {
  return `mkdir -p work && tar -C work -xf ${quoted(await fixtures.modules())} --no-same-owner`;
}
const unpacked = async (fixtures) => `test -d work/node_modules || { ${await unpacking(fixtures)}; }`;

/** The server in memory starts without the project. */
async function cloned(fixtures) {
  await fixtures.repo();
  return `test -d repo || { ${await fixtures.cloning()}; }`;
}

export const JOBS = {
  async 'npm-ci'(fixtures, { isReduced }) {
    const app = await fixtures.app();
    return {
      prepare: `mkdir -p work/app; cp ${quoted(`${app}/package.json`, `${app}/package-lock.json`)} work/app`,
      command: `cd work/app; ${NPM_CI} --offline ${isReduced ? '--omit=dev' : '--include=dev'} >/dev/null`,
      check: countFiles('work/app'),
      printsFiles: true,
    };
  },
  async build(fixtures) {
    await fixtures.app();
    // A type error in the checkout changes the status but not the work.
    return {
      command: 'cd app; node_modules/.bin/tsc >/dev/null || test -f dist/index.js',
      check: countFiles('app/dist'),
      printsFiles: true,
    };
  },
  'git-clone': async (fixtures, { files }) => ({
    command: `git clone -q --no-hardlinks ${quoted(await fixtures.origin())} work/clone`,
    check: 'git -C work/clone ls-files | wc -l',
    files,
  }),
  'git-status': async (fixtures, { files }) => ({
    prepare: await cloned(fixtures),
    command: 'git -C repo status --short',
    files,
  }),
  'git-checkout': async (fixtures, { files }) => ({
    prepare: `${await cloned(fixtures)}; git -C repo status --short`,
    command: 'git -C repo checkout -q -',
    // Which way a plain directory goes depends on the round.
    check: 'git -C repo show HEAD:d0/f0.js | cmp - repo/d0/f0.js',
    files: files / 5,
  }),
  unpack: async (fixtures, { files }) => ({ command: await unpacking(fixtures), files }),
  grep: async (fixtures, { files }) => ({
    prepare: await unpacked(fixtures),
    command: 'grep -rc function work/node_modules',
    files,
  }),
  remove: async (fixtures, { files }) => ({
    prepare: await unpacked(fixtures),
    command: 'rm -r work/node_modules',
    files,
  }),
};
