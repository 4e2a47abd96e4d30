// Judged by the path alone, since the log holds no contents. This orders a summary and guards nothing.

const NAMES = [
  /\.env(\.[^/]+|rc)?|[^/]+\.env|\.dev\.vars/,
  /\.(npmrc|pypirc|netrc|pgpass|htpasswd|git-credentials|vault-token|s3cfg)/,
  /id_(rsa|dsa|ecdsa|ed25519)(_sk)?|kubeconfig/,
  /[^/]+\.(pem|key|p12|pfx|jks|keystore|ppk|kdbx|tfvars|tfstate)/,
  /\.?(credentials|secrets?)(\.(json|ya?ml|toml|ini|txt|xml))?|service[-_]?account[^/]*\.json/,
  /(\.(ssh|aws|azure|gnupg|kube)|\.?secrets)\/.+|\.docker\/config\.json/,
];
const SENSITIVE = new RegExp(`/(${NAMES.map(({ source }) => source).join('|')})$`, 'is');
/** Templates, public keys, source code, and the test keys and certificates that packages bring. */
const HARMLESS = /\.(example|sample|template|dist|pub|md|[cm]?[jt]sx?|py|go|rs)$|\/(node_modules|site-packages)\//i;

/** Whether a file of this name usually holds keys or passwords. */
export const isSensitive = (path: string): boolean => SENSITIVE.test(path) && !HARMLESS.test(path);
