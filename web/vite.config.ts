import { defineConfig } from 'vite';

export default defineConfig({
  logLevel: 'error',
  // The server puts a new one here in each answer.
  html: { cspNonce: '{nonce}' },
  build: { license: { fileName: 'licenses.md' }, reportCompressedSize: false, emptyOutDir: false },
});
