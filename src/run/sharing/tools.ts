// What each tool needs of the host. Whatever is not listed here, or on the PATH, is absent from a sandbox.
import { IS_MAC } from '../../platform/platform.js';
import type { Place } from './places.js';
import type { LinkedStore } from './stores.js';

export interface ToolProfile {
  readonly name: string;
  /** Installed programs. What a command adds to them stays in its workspace's home. */
  readonly toolchains?: readonly Place[];
  /** The installations among them, each of which can hold settings of its own. */
  readonly installations?: readonly Place[];
  readonly caches?: readonly Place[];
  /** Directories that the tool must be able to write, and that hold more than is listed, such as tokens. */
  readonly homes?: readonly Place[];
  /** Files that arrive without their secrets. */
  readonly settings?: readonly Place[];
  /** A file of `name=value` lines that can move the tool's places, as variables with this prefix do. */
  readonly variablesIn?: { readonly file: Place; readonly prefix: string };
  readonly readOnly?: readonly Place[];
  readonly store?: LinkedStore;
}

const within = (parent: Place, names: string): Place[] => names.split(' ').map((name) => `${parent}/${name}`);
const variables = (names: string): Place[] => names.split(/\s+/).map((name) => `$${name}`);

const NPM_CACHE = '($npm_config_cache|~/.npm)';
const NPMRC = '($npm_config_userconfig|~/.npmrc)';
const NVM = '($NVM_DIR|~/.nvm)';
const FNM = '($FNM_DIR|$XDG_DATA_HOME/fnm)';
const PYENV = '($PYENV_ROOT|~/.pyenv)';
const VIRTUALENVS = '($WORKON_HOME|$XDG_DATA_HOME/virtualenvs)';
const CONDA_ROOTS = ['$CONDA_EXE/../..', '$MAMBA_ROOT_PREFIX'];
const CONDA_ENVS = '($CONDA_ENVS_PATH|~/.conda/envs)';
const MISE = '($MISE_DATA_DIR|$XDG_DATA_HOME/mise)';
const ASDF = '($ASDF_DATA_DIR|~/.asdf)';
const PNPM = '($PNPM_HOME|$XDG_DATA_HOME/pnpm)';
const CARGO = '($CARGO_HOME|~/.cargo)';
const GOPATH = '($GOPATH|~/go)';
const MAC_SUPPORT = '~/Library/Application Support';
const GO_ENV = `($GOENV|${IS_MAC ? MAC_SUPPORT : '$XDG_CONFIG_HOME'}/go/env)`;
const GRADLE = '($GRADLE_USER_HOME|~/.gradle)';

/** Where the same tools keep things on macOS, if not in XDG's directories. */
const ON_MAC: ToolProfile = {
  name: 'tools on macOS',
  toolchains: ['~/Library/Python', '~/Library/Java/JavaVirtualMachines', ...within(MAC_SUPPORT, 'fnm')],
  caches: [
    '~/Library/pnpm',
    ...within('~/Library/Caches', 'node-gyp pnpm Yarn deno/npm deno/remote ms-playwright Cypress'),
    ...within('~/Library/Caches', 'pip pypoetry go-build ccache Mozilla.sccache'),
  ],
  settings: ['~/Library/Preferences/pnpm/rc', ...within(MAC_SUPPORT, 'pip/pip.conf pypoetry/config.toml')],
};

export const TOOLS: readonly ToolProfile[] = [
  {
    name: 'npm',
    homes: [NPM_CACHE],
    caches: [...within(NPM_CACHE, '_cacache _npx'), '$XDG_CACHE_HOME/node-gyp'],
    settings: [NPMRC, '$npm_config_globalconfig', '/etc/npmrc', '/usr/etc/npmrc', '/usr/local/etc/npmrc'],
    variablesIn: { file: NPMRC, prefix: 'npm_config_' },
    readOnly: ['$npm_config_cafile'],
  },
  { name: 'nvm', toolchains: [NVM], installations: [`${NVM}/versions/node/*`] },
  { name: 'fnm', toolchains: [FNM], installations: [`${FNM}/node-versions/*/installation`] },
  { name: 'volta', toolchains: ['($VOLTA_HOME|~/.volta)'] },
  { name: 'corepack', caches: ['($COREPACK_HOME|$XDG_CACHE_HOME/node/corepack)'] },
  {
    name: 'pnpm',
    caches: [PNPM, '$XDG_CACHE_HOME/pnpm'],
    settings: within('$XDG_CONFIG_HOME/pnpm', 'rc config.yaml'),
    // It refuses a node_modules that was installed from another store.
    store: {
      usual: `${PNPM}/store`,
      elsewhere: '.pnpm-store',
      movedBy: variables('npm_config_store_dir pnpm_config_store_dir'),
      settings: [
        { file: NPMRC, key: 'store-dir', separator: '=' },
        { file: '$XDG_CONFIG_HOME/pnpm/rc', key: 'store-dir', separator: '=', takesDefault: true },
        { file: '$XDG_CONFIG_HOME/pnpm/config.yaml', key: 'storeDir', separator: ': ', takesDefault: true },
      ],
    },
  },
  {
    name: 'yarn',
    caches: ['($YARN_CACHE_FOLDER|$XDG_CACHE_HOME/yarn)', '~/.yarn/berry', '$XDG_CONFIG_HOME/yarn/global'],
    settings: ['~/.yarnrc', '~/.yarnrc.yml'],
  },
  { name: 'bun', caches: ['($BUN_INSTALL|~/.bun)'], settings: ['~/.bunfig.toml'] },
  { name: 'deno', caches: within('($DENO_DIR|$XDG_CACHE_HOME/deno)', 'npm remote') },
  {
    name: 'test browsers',
    caches: [
      '($PLAYWRIGHT_BROWSERS_PATH|$XDG_CACHE_HOME/ms-playwright)',
      ...within('$XDG_CACHE_HOME', 'puppeteer Cypress'),
    ],
  },
  {
    name: 'pip',
    toolchains: within('($PYTHONUSERBASE|~/.local)', 'lib'),
    caches: ['($PIP_CACHE_DIR|$XDG_CACHE_HOME/pip)', '($PRE_COMMIT_HOME|$XDG_CACHE_HOME/pre-commit)'],
    settings: ['$PIP_CONFIG_FILE', '$XDG_CONFIG_HOME/pip/pip.conf', '~/.pip/pip.conf', '/etc/pip.conf'],
    readOnly: ['$PIP_FIND_LINKS'],
  },
  { name: 'pyenv', toolchains: [PYENV], installations: within(PYENV, 'versions/* versions/*/envs/*') },
  {
    name: 'uv',
    toolchains: ['($UV_PYTHON_INSTALL_DIR|$XDG_DATA_HOME/uv/python)', '($UV_TOOL_DIR|$XDG_DATA_HOME/uv/tools)'],
    caches: ['($UV_CACHE_DIR|$XDG_CACHE_HOME/uv)'],
    settings: ['($UV_CONFIG_FILE|$XDG_CONFIG_HOME/uv/uv.toml)', '/etc/uv/uv.toml'],
  },
  {
    name: 'poetry',
    caches: ['($POETRY_CACHE_DIR|$XDG_CACHE_HOME/pypoetry)'],
    settings: ['$XDG_CONFIG_HOME/pypoetry/config.toml'],
  },
  { name: 'pipenv', toolchains: [VIRTUALENVS], installations: [VIRTUALENVS, `${VIRTUALENVS}/*`] },
  {
    name: 'conda',
    toolchains: [...CONDA_ROOTS, CONDA_ENVS],
    installations: [...CONDA_ROOTS, `${CONDA_ENVS}/*`],
    caches: ['($CONDA_PKGS_DIRS|~/.conda/pkgs)'],
    settings: ['($CONDARC|~/.condarc)', '~/.mambarc', '$XDG_CONFIG_HOME/conda/.condarc'],
    readOnly: ['$MAMBA_EXE'],
  },
  { name: 'rustup', toolchains: ['($RUSTUP_HOME|~/.rustup)'] },
  {
    name: 'cargo',
    homes: [CARGO, '$CARGO_TARGET_DIR'],
    toolchains: within(CARGO, 'bin'),
    caches: [...within(CARGO, 'registry git'), '($SCCACHE_DIR|$XDG_CACHE_HOME/sccache)'],
    settings: within(CARGO, 'config.toml config env'),
  },
  {
    name: 'go',
    homes: [GOPATH],
    toolchains: ['$GOROOT'],
    caches: ['$GOMODCACHE', ...within(GOPATH, 'pkg'), '($GOCACHE|$XDG_CACHE_HOME/go-build)'],
    settings: [GO_ENV],
    variablesIn: { file: GO_ENV, prefix: '' },
  },
  { name: 'java', toolchains: ['$JAVA_HOME', '($SDKMAN_DIR|~/.sdkman)', '~/.jdks', '$ANDROID_HOME'] },
  {
    name: 'maven',
    toolchains: variables('MAVEN_HOME M2_HOME'),
    caches: within('~/.m2', 'repository wrapper'),
    settings: within('~/.m2', 'settings.xml toolchains.xml'),
  },
  {
    name: 'gradle',
    homes: [GRADLE],
    caches: within(GRADLE, 'caches/modules-2 wrapper jdks'),
    settings: within(GRADLE, 'gradle.properties'),
  },
  {
    name: 'mise',
    toolchains: [MISE],
    installations: [`${MISE}/installs/*/*`],
    caches: ['($MISE_STATE_DIR|$XDG_STATE_HOME/mise)/trusted-configs'],
    settings: ['($MISE_GLOBAL_CONFIG_FILE|$MISE_CONFIG_DIR/config.toml|$XDG_CONFIG_HOME/mise/config.toml)'],
  },
  {
    name: 'asdf',
    toolchains: [ASDF],
    installations: [`${ASDF}/installs/*/*`],
    settings: ['~/.tool-versions', '~/.asdfrc'],
  },
  { name: 'ruby', toolchains: ['($RBENV_ROOT|~/.rbenv)', '$XDG_DATA_HOME/gem/ruby', '~/.gem/ruby'] },
  { name: 'ccache', caches: ['($CCACHE_DIR|$XDG_CACHE_HOME/ccache)'] },
  { name: 'git', settings: within('$XDG_CONFIG_HOME/git', 'ignore attributes') },
  {
    name: 'libraries and certificates',
    readOnly: [
      '~/.terminfo',
      ...variables(`LD_LIBRARY_PATH PKG_CONFIG_PATH TERMINFO SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS
        REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO PIP_CERT CARGO_HTTP_CAINFO`),
    ],
  },
  ...(IS_MAC ? [ON_MAC] : []),
];

/** What an installation's own directory can hold of the same. */
export const SETTINGS_IN_PREFIX: readonly string[] =
  `.condarc conda-meta/state etc/conda/activate.d/* pip.conf bin/activate
  bin/postactivate postactivate etc/npmrc conf/settings.xml`.split(/\s+/);
