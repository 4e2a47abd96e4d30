export { startPostgres } from '../../scripts/postgres.js';
