import { defineConfig } from 'vite';

export default defineConfig({
  logLevel: 'error',
  build: { license: { fileName: 'licenses.md' }, reportCompressedSize: false, emptyOutDir: false },
});
