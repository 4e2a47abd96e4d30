// A sandbox shows none of these. The list is for when the person names a directory around them: their home as the
// project, or with --allow or --read.
import { existsSync } from 'node:fs';
import { homedir, userInfo } from 'node:os';
import { basename, dirname, isAbsolute, join } from 'node:path';
import { ancestorsOf, isWithin } from '../../base/paths.js';
import { IS_MAC } from '../../platform/platform.js';
import { realPath } from '../../platform/real-path.js';
import { defaultHome, LOCAL_DIRECTORY } from '../../workspace/catalog/home.js';

/** Keys, tokens and the sockets of agents and container engines. Coding agents' own logins are not among them. */
const IN_HOME = `.1password .aws .azure .cargo/credentials .cargo/credentials.toml .cache/huggingface/token .colima
  .docker .gem/credentials .git-credentials .git-credential-cache .gnupg .kube .lima .mozilla .netrc .oci
  .password-store .pgpass .my.cnf .pki .pypirc .rd .s3cfg .ssh .terraform.d/credentials.tfrc.json .vault-token
  .local/share/keyrings .local/share/kwalletd .local/share/containers .agentfs .local/state/sluice
  .bash_history .zsh_history .python_history .psql_history .mysql_history .node_repl_history .npmrc .yarnrc.yml
  .m2/settings.xml .gradle/gradle.properties .var/app snap/brave snap/chromium snap/firefox`.split(/\s+/);
const IN_CONFIG = `1Password BraveSoftware chromium containers/auth.json doctl gcloud gh git/credentials glab-cli
  google-chrome hub microsoft-edge mozilla op opera rclone sops vivaldi`.split(/\s+/);
/** What macOS keeps in ~/Library: the keychains, browsers' and mail's data, and other programs' containers. */
const IN_LIBRARY = [
  ...['Containers', 'Cookies', 'Group Containers', 'HTTPStorages', 'Keychains', 'Mail', 'Messages', 'Safari'],
  ...[
    '1Password',
    'Arc',
    'BraveSoftware',
    'Chromium',
    'com.operasoftware.Opera',
    'doctl',
    'Firefox',
    'glab-cli',
    'Google/Chrome',
    'Microsoft Edge',
    'sops',
    'Vivaldi',
  ].map((name) => `Application Support/${name}`),
];
const SOCKETS = `/run/docker.sock /var/run/docker.sock /run/containerd /run/podman /run/dbus /var/run/dbus
  /var/lib/incus/unix.socket /var/lib/lxd/unix.socket /var/snap/lxd/common/lxd/unix.socket`.split(/\s+/);
const PATH_VARIABLES = `SSH_AUTH_SOCK GNUPGHOME KUBECONFIG DOCKER_CONFIG AWS_SHARED_CREDENTIALS_FILE
  GOOGLE_APPLICATION_CREDENTIALS XDG_RUNTIME_DIR`.split(/\s+/);
const ADDRESS_VARIABLES = ['DOCKER_HOST', 'CONTAINER_HOST', 'DBUS_SESSION_BUS_ADDRESS', 'DBUS_SYSTEM_BUS_ADDRESS'];

/** Their real paths, with those of sockets and other workspaces, for a command at `root`. */
export function findSecrets(root: string, named: readonly string[], workspaceFile: string): string[] {
  const { env } = process;
  const homes = [...new Set([homedir(), accountHome()])];
  const configs = [
    ...homes.map((home) => join(home, '.config')),
    ...(env.XDG_CONFIG_HOME ? [env.XDG_CONFIG_HOME] : []),
  ];
  const outside = [
    ...SOCKETS,
    ...PATH_VARIABLES.flatMap((name) => env[name]?.split(':') ?? []),
    ...ADDRESS_VARIABLES.flatMap((name) => /unix:(?:\/\/|path=)([^,;]+)/.exec(env[name] ?? '')?.[1] ?? []),
    // Whoever reaches a tmux server can start programs outside.
    ...(env.TMUX?.split(',', 1) ?? []),
    defaultHome(),
    ...[...ancestorsOf(root), ...named, process.cwd()].map((directory) => join(directory, LOCAL_DIRECTORY)),
  ];
  const candidates = [
    ...homes.flatMap((home) => IN_HOME.map((name) => join(home, name))),
    ...configs.flatMap((config) => IN_CONFIG.map((name) => join(config, name))),
    ...(IS_MAC ? homes.flatMap((home) => IN_LIBRARY.map((name) => join(home, 'Library', name))) : []),
    ...outside,
    ...(basename(dirname(workspaceFile)) === LOCAL_DIRECTORY ? [dirname(workspaceFile)] : []),
  ];
  // A variable may name anything, such as /dev/null or the home directory.
  const isNeeded = (path: string): boolean =>
    isWithin(path, '/dev') || [root, '/tmp', ...homes].some((needed) => isWithin(needed, path));
  const found = candidates.flatMap((path) => (isAbsolute(path) && existsSync(path) && realPath(path)) || []);
  return [...new Set(found)].filter((path) => !isNeeded(path));
}

function accountHome(): string {
  try {
    return userInfo().homedir;
  } catch {
    // A container's user need not be in /etc/passwd.
    return homedir();
  }
}
