import { readFileSync } from 'node:fs';

/** The mounts that this process sees. Reading the table touches none of them. */
export function mountTable(): { dir: string; type: string; source: string; device: string }[] {
  return readFileSync('/proc/self/mountinfo', 'utf8')
    .split('\n')
    .filter(Boolean)
    .map((line) => {
      const fields = line.split(' ');
      const [type = '', source = ''] = fields.slice(fields.indexOf('-') + 1);
      return { dir: unescapeOctal(fields[4] ?? ''), type, source, device: fields[2] ?? '' };
    });
}

function unescapeOctal(field: string): string {
  return field.replace(/\\([0-7]{3})/g, (_, digits: string) => String.fromCharCode(Number.parseInt(digits, 8)));
}
