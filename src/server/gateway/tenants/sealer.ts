import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from 'node:crypto';

const CIPHER = 'aes-256-gcm';
const SEALED = 'sealed:';
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

/** Encrypts what the registry keeps of file names and secrets, if the gateway has a key. */
export class Sealer {
  readonly #key: Buffer | undefined;

  constructor(key: string | undefined) {
    if (key) this.#key = Buffer.from(hkdfSync('sha256', Buffer.from(key, 'hex'), '', 'sluice registry', 32));
  }

  seal(text: string): string {
    if (!this.#key) return text;
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, this.#key, nonce);
    return SEALED + Buffer.concat([nonce, cipher.update(text), cipher.final(), cipher.getAuthTag()]).toString('base64');
  }

  /** A gateway may get its key after it has stored a webhook, so not all is sealed. */
  unseal(stored: string): string {
    if (!this.#key || !stored.startsWith(SEALED)) return stored;
    const bytes = Buffer.from(stored.slice(SEALED.length), 'base64');
    const decipher = createDecipheriv(CIPHER, this.#key, bytes.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES });
    decipher.setAuthTag(bytes.subarray(-TAG_BYTES));
    return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]).toString();
  }
}
