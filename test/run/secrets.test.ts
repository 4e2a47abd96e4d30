import { describe, expect, test } from 'vitest';
import { succeeds } from '../support/expectations.js';
import { makeHome } from '../support/home.js';
import { asOrdinaryUser } from '../support/namespaces.js';

const WHOLE_FILES = `.ssh/id_ed25519 .ssh/known_hosts .gnupg/secring.gpg .aws/credentials .azure/msal_token_cache.json
  .kube/config .docker/config.json .netrc .git-credentials .pypirc .pgpass .my.cnf .vault-token .terraformrc .env
  .terraform.d/credentials.tfrc.json .gem/credentials .cargo/credentials.toml .cargo/credentials .bash_history .zsh_history
  .python_history .bashrc .zshrc .profile .viminfo .config/gh/hosts.yml .config/gcloud/credentials.db .config/git/credentials
  .config/rclone/rclone.conf .config/pypoetry/auth.toml .config/configstore/firebase-tools.json .config/some-new-tool/login
  .cache/huggingface/token .cache/some-new-tool/session .local/share/keyrings/login.keyring .local/share/fish/fish_history
  .local/share/uv/credentials/credentials.toml .local/share/opencode/auth.json .npm/_logs/debug.log .m2/settings-security.xml
  .gradle/init.gradle .composer/auth.json .nuget/NuGet/NuGet.Config .conda/.tokens .claude/.credentials.json .claude.json
  .claude/history.jsonl .claude/projects/other/1.jsonl .codex/auth.json .codex/sessions/1.jsonl .gemini/oauth_creds.json
  .mozilla/firefox/logins.json Documents/tax.txt work/other/.env go/src/other/.env ../sibling/.env`.split(/\s+/);

/** Each holds secrets, and a setting that must arrive. */
const SETTINGS = {
  '.npmrc':
    '\uFEFF//registry.example.test/:_authToken=MARKED\r\n_auth="MARKED"\r\n; _authToken=MARKED\r\n//a.test/:_password=MARKED\r\n' +
    'registry=https://me:MARKED@kept.test/\r\n',
  '.yarnrc': '"//a.test/:_authToken" "MARKED"\nregistry "https://kept.test"\n',
  '.yarnrc.yml':
    'npmAuthToken: MARKED\nnpmAuthIdent: "me:MARKED"\nnpmScopes:\n  mine:\n    npmAuthToken: >-\n      MARKED\n    npmRegistryServer: https://kept.test\n',
  '.bunfig.toml': '[install]\nregistry = { url = "https://kept.test", token = "MARKED" }\n',
  '.nvm/versions/node/v18/etc/npmrc': '//a.test/:_authToken=MARKED\nregistry=https://kept.test\n',
  '.conda/envs/other/conda-meta/state': '{"env_vars": {"OPENAI_API_KEY": "MARKED", "SITE": "kept.test"}}',
  '.local/share/virtualenvs/other/bin/postactivate': 'export DB_PASSWORD="MARKED"\nexport SITE=kept.test\n',
  '.config/pnpm/rc': '//a.test/:_authToken=MARKED\nregistry=https://kept.test\n',
  '.config/pip/pip.conf':
    '[global]\nindex-url = https://me:MARKED@kept.test/simple\nextra-index-url =\n  https://MARKED@a.test\nproxy = me:MARKED@a.test:8080\n',
  '.config/uv/uv.toml': '[[index]]\nurl = "https://me:MARK@ED@kept.test/simple"\n',
  '.condarc': 'channels:\n  - https://a.test/t/MARKED/mine\n  - https://me:MARKED@kept.test\n',
  '.cargo/config.toml': '[registries.mine]\nindex = "sparse+https://kept.test/"\ntoken = """\nMARKED\n"""\n',
  '.config/go/env': 'GOPROXY=https://me:MARKED@kept.test\n',
  '.config/mise/config.toml': '[env]\nSTRIPE_KEY = "MARKED"\nSITE = "kept.test"\n[env.API_TOKEN]\nvalue = "MARKED"\n',
  '.gradle/gradle.properties':
    'signing.password=MARKED\nmavenPassword:MARKED\nrepoPassword MARKED\ngpr.key=MA\\\nMARKED\nsite=kept.test\n',
  '.m2/settings.xml': `<settings><servers><server><id>a</id><password>MARKED</password></server></servers>
    <!-- <password>MARKED</password> --><mirrors><mirror><url>https://kept.test</url></mirror></mirrors>
    <profiles><profile><properties><gpg.passphrase>MARKED</gpg.passphrase></properties></profile></profiles></settings>`,
  '.gitconfig': `[include]\npath = .gitconfig-work\n[github]\ntoken = MARKED\n[sendemail]\nsmtpPass = MARKED
    [url "https://me:MARKED@a.test/"]\ninsteadOf = https://a.test/\n[http "https://a.test"]\nextraHeader = X: MARKED
    [credential]\nhelper = "!echo password=MARKED"\n`,
};

const SECRET_VARIABLES = {
  ...Object.fromEntries(
    `AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID AWS_SESSION_TOKEN GITHUB_TOKEN GH_TOKEN NPM_TOKEN HF_TOKEN PGPASSWORD MYSQL_PWD
    SSHPASS DB_PASS STRIPE_KEY SENTRY_DSN AZURE_CLIENT_SECRET CARGO_REGISTRY_TOKEN npm_config__auth SLACK_WEBHOOK_URL BW_SESSION
    TF_VAR_db_password ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN OPENAI_API_KEY GEMINI_API_KEY GOOGLE_API_KEY`
      .split(/\s+/)
      .map((name) => [name, 'MARKED']),
  ),
  DATABASE_URL: 'postgres://me:MARKED@db.test/app',
  CONNECTION: 'Server=db.test;Password=MARKED',
  PIP_INDEX_URL: 'https://me:MARKED@kept.test/simple',
  HTTPS_PROXY: 'http://me:MARKED@proxy.test:3128',
  JAVA_OPTS: '-Dhttp.proxyPassword=MARKED',
  OTEL_EXPORTER_OTLP_HEADERS: 'api-key=MARKED',
  ANTHROPIC_CUSTOM_HEADERS: 'x-api-key: MARKED',
  MYSQL: 'app:MARKED@tcp(db:3306)/app',
  CI_VALUE: 'ghp_MARKED0123456789abcdef',
  DEPLOY: '-----BEGIN OPENSSH PRIVATE KEY-----\nMARKED',
  GIT_CONFIG_COUNT: '2',
  GIT_CONFIG_KEY_0: 'http.extraheader',
  GIT_CONFIG_VALUE_0: 'Authorization: MARKED',
  GIT_CONFIG_KEY_1: 'core.abbrev',
  GIT_CONFIG_VALUE_1: '12',
};

const ORDINARY_VARIABLES = {
  BUILD_MODE: 'release',
  TOKENIZERS_PARALLELISM: 'false',
  MAX_THINKING_TOKENS: '8000',
  KEYBOARD_LAYOUT: 'us',
  XDG_SESSION_TYPE: 'wayland',
  GOPRIVATE: 'example.test/*',
  UPSTREAM: 'ssh://git@example.test/repo',
  SKIP_AUTH: 'true',
};

// Everything but the system's programs, which take too long to read.
const SEARCH = `{ env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; git config --list
  grep -Rsa -D skip "MARK"ED $(ls -d /* | grep -vE '^/(usr|opt|sys|proc|dev|s?bin|lib.*|etc|root|var)$') /var/tmp ~ ; } 2> /dev/null |
  grep -ao ".\\{0,60\\}MARK""E\\?D" || true`;

function fullHome() {
  const home = makeHome({
    ...Object.fromEntries(WHOLE_FILES.map((name) => [name, 'MARKED'])),
    ...SETTINGS,
    '.gitconfig-work': '[user]\nname = Dummy\nemail = dummy@kept.test\n',
    '.cargo/registry/cache': '',
    '.npm/_cacache/index': '',
  });
  Object.assign(home.project.env, SECRET_VARIABLES, ORDINARY_VARIABLES, {
    PATH: `${home.project.root}/bin:/usr/bin:/bin`,
  });
  return home;
}

describe('a default run in a home full of secrets', { timeout: 60_000 }, () => {
  test('finds none of them, where a search outside finds them all', async () => {
    const home = fullHome();
    const outside = await succeeds(home.project.sh('grep -Rl "MARK" ~ ../sibling | wc -l'));
    expect(Number(outside)).toBe(WHOLE_FILES.length + Object.keys(SETTINGS).length);
    expect(await succeeds(home.run(SEARCH))).toBe('');
    expect(await succeeds(home.run(SEARCH, ['--read', home.path('Documents')]))).toContain('tax.txt');
  });

  test('finds none as an ordinary user', async () => {
    const { project } = fullHome();
    project.env.SEARCH = SEARCH;
    expect(await succeeds(asOrdinaryUser(project, 'sluice run -- bash -c "$SEARCH"'))).toBe('');
  });

  test('gets the settings and variables around them', async () => {
    const home = fullHome();
    const files = await succeeds(home.run(`cd; grep -l kept.test ${Object.keys(SETTINGS).join(' ')}`));
    expect(files.trim().split('\n')).toEqual(Object.keys(SETTINGS));
    const names = Object.keys(ORDINARY_VARIABLES).join(' ');
    expect(await succeeds(home.run(`printenv ${names} PIP_INDEX_URL; git config core.abbrev`))).toBe(
      `${Object.values(ORDINARY_VARIABLES).join('\n')}\nhttps://kept.test/simple\n12\n`,
    );
  });

  test('says what it withholds, and passes what the flags name', async () => {
    const home = fullHome();
    const { stderr } = await home.run('true');
    expect(stderr).toMatch(
      /^sluice: Withheld: .*AWS_ACCESS_KEY_ID, .*GITHUB_TOKEN.*--env NAME.*~\/\.npmrc.*--read FILE/m,
    );
    expect(stderr).not.toContain('MARKED');
    const flags = ['--env', 'GITHUB_TOKEN', '--read', home.path('.config/pnpm/rc')];
    expect(await succeeds(home.run('echo $GITHUB_TOKEN; grep -c MARKED ~/.config/pnpm/rc', flags))).toBe('MARKED\n1\n');
  });

  test('is what the doctor says it is', async () => {
    const home = fullHome();
    const paths = ['Documents/tax.txt', '.ssh/id_ed25519', '.npmrc', '.cargo/registry/cache', '.codex/auth.json'].map(
      home.path,
    );
    paths.push('/etc/hosts', '/etc/shadow', '/var/log');
    const subjects = [...paths, 'GITHUB_TOKEN', 'BUILD_MODE', 'OPENAI_API_KEY', 'localhost:5432', '198.51.100.7'];
    const verdicts = JSON.parse(await succeeds(home.project.sluice(['doctor', '--json', ...subjects])));
    const read = await succeeds(
      home.run(`for path in ${paths.join(' ')}; do test -r $path && echo $path || true; done`),
    );
    const visible = verdicts.filter((verdict) => verdict.visible).map(({ subject }) => subject);
    expect(visible.slice(0, -2)).toEqual(
      read
        .trim()
        .split('\n')
        .filter((path) => path !== '/etc/shadow'),
    );
    expect(visible.slice(-2)).toEqual(['BUILD_MODE', '198.51.100.7']);
    const reasons = verdicts.map(({ reason }) => reason).join('\n');
    expect(reasons).toMatch(
      /--read ~\/Documents.*without its secrets.*--agent codex.*--env GITHUB_TOKEN.*stand-in.*--allow-host localhost:5432/s,
    );
  });
});

test('a file that a failed command was given, and that the sandbox lacks, is named with the flag that shows it', async () => {
  const home = makeHome({ 'scripts/job.sh': 'echo ran' });
  const script = home.path('scripts/job.sh');
  expect((await home.project.sluice(['run', 'sh', script])).stderr).toContain(`--read ${script}`);
  expect(await succeeds(home.project.sluice(['run', '--read', script, 'sh', script]))).toBe('ran\n');
});

test("another workspace's mount stays hidden in a directory that is shown, and can be unmounted meanwhile", async () => {
  const home = makeHome({ 'shown/mount/.keep': '' });
  await succeeds(
    home.project.sh('cd; sluice init other; sluice fs other write /f dummy; sluice mount other shown/mount'),
  );
  const running = home.start('ls -A ~/shown/mount; echo ready; cat', ['--read', home.path('shown')]);
  await running.printed('ready');
  await succeeds(home.project.sh('timeout 10 sluice unmount ~/shown/mount'));
  running.child.stdin.end();
  expect(await succeeds(running.finished)).toBe('ready\n');
});
