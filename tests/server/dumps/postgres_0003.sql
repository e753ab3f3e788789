SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE FUNCTION public.audit_refuse() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN RAISE integrity_constraint_violation USING MESSAGE = 'the audit log is append-only'; END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.audit (
    id integer NOT NULL,
    at timestamp without time zone NOT NULL,
    actor character varying NOT NULL,
    action character varying NOT NULL,
    subject character varying NOT NULL,
    detail character varying NOT NULL
);
CREATE SEQUENCE public.audit_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.audit_id_seq OWNED BY public.audit.id;
CREATE TABLE public.contest (
    id integer NOT NULL,
    revision character varying NOT NULL,
    name character varying DEFAULT ''::character varying NOT NULL,
    contact character varying DEFAULT ''::character varying NOT NULL,
    install character varying DEFAULT ''::character varying NOT NULL
);
CREATE SEQUENCE public.contest_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.contest_id_seq OWNED BY public.contest.id;
CREATE TABLE public.credits (
    id integer NOT NULL,
    user_id integer NOT NULL,
    text character varying NOT NULL,
    withdrawn boolean NOT NULL,
    created_at timestamp without time zone NOT NULL
);
CREATE SEQUENCE public.credits_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.credits_id_seq OWNED BY public.credits.id;
CREATE TABLE public.gpus (
    name character varying NOT NULL,
    on_ray boolean NOT NULL,
    seen_at timestamp without time zone NOT NULL
);
CREATE TABLE public.receipts (
    digest character varying NOT NULL,
    content bytea,
    created_at timestamp without time zone NOT NULL
);
CREATE TABLE public.recipes (
    id integer NOT NULL,
    season_id integer NOT NULL,
    name character varying NOT NULL,
    tier character varying NOT NULL,
    content json NOT NULL
);
CREATE SEQUENCE public.recipes_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.recipes_id_seq OWNED BY public.recipes.id;
CREATE TABLE public.runs (
    id integer NOT NULL,
    uuid character varying NOT NULL,
    submission_id integer NOT NULL,
    kind character varying NOT NULL,
    stands boolean NOT NULL,
    no_checks boolean NOT NULL,
    stage character varying NOT NULL,
    state character varying NOT NULL,
    lane character varying NOT NULL,
    turn double precision NOT NULL,
    claim character varying,
    created_at timestamp without time zone NOT NULL,
    claimed_at timestamp without time zone,
    started_at timestamp without time zone,
    finished_at timestamp without time zone,
    fault character varying,
    progress json,
    checked json,
    result json,
    beats integer DEFAULT 0 NOT NULL,
    deaths integer DEFAULT 0 NOT NULL,
    approved boolean DEFAULT false NOT NULL
);
CREATE SEQUENCE public.runs_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.runs_id_seq OWNED BY public.runs.id;
CREATE TABLE public.seasons (
    id integer NOT NULL,
    reason character varying NOT NULL,
    hard_key character varying NOT NULL,
    tiers json NOT NULL,
    opens_at timestamp without time zone,
    closes_at timestamp without time zone,
    created_at timestamp without time zone NOT NULL,
    undone_at timestamp without time zone,
    gpu character varying DEFAULT ''::character varying NOT NULL
);
CREATE SEQUENCE public.seasons_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.seasons_id_seq OWNED BY public.seasons.id;
CREATE TABLE public.sources (
    sha256 character varying NOT NULL,
    content bytea NOT NULL
);
CREATE TABLE public.submissions (
    id integer NOT NULL,
    uuid character varying NOT NULL,
    user_id integer NOT NULL,
    season_id integer NOT NULL,
    carried_from integer,
    sha256 character varying NOT NULL,
    filename character varying NOT NULL,
    label character varying NOT NULL,
    tier character varying NOT NULL,
    dataset character varying NOT NULL,
    seconds double precision NOT NULL,
    charged boolean NOT NULL,
    status character varying NOT NULL,
    accuracy double precision,
    error_code character varying,
    review character varying NOT NULL,
    review_reason character varying NOT NULL,
    created_at timestamp without time zone NOT NULL,
    refunded_in integer,
    spare boolean DEFAULT false NOT NULL,
    forced boolean DEFAULT false NOT NULL
);
CREATE SEQUENCE public.submissions_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.submissions_id_seq OWNED BY public.submissions.id;
CREATE TABLE public.users (
    id integer NOT NULL,
    name character varying NOT NULL,
    folded_name character varying NOT NULL,
    organiser boolean NOT NULL,
    banned boolean NOT NULL,
    key_hash character varying NOT NULL,
    key_prefix character varying NOT NULL,
    origin character varying NOT NULL,
    github_id character varying,
    github_login character varying,
    created_at timestamp without time zone NOT NULL,
    skeleton character varying DEFAULT ''::character varying NOT NULL,
    sign_outs integer DEFAULT 0 NOT NULL,
    ban_reason character varying DEFAULT ''::character varying NOT NULL
);
CREATE SEQUENCE public.users_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.users_id_seq OWNED BY public.users.id;
ALTER TABLE ONLY public.audit ALTER COLUMN id SET DEFAULT nextval('public.audit_id_seq'::regclass);
ALTER TABLE ONLY public.contest ALTER COLUMN id SET DEFAULT nextval('public.contest_id_seq'::regclass);
ALTER TABLE ONLY public.credits ALTER COLUMN id SET DEFAULT nextval('public.credits_id_seq'::regclass);
ALTER TABLE ONLY public.recipes ALTER COLUMN id SET DEFAULT nextval('public.recipes_id_seq'::regclass);
ALTER TABLE ONLY public.runs ALTER COLUMN id SET DEFAULT nextval('public.runs_id_seq'::regclass);
ALTER TABLE ONLY public.seasons ALTER COLUMN id SET DEFAULT nextval('public.seasons_id_seq'::regclass);
ALTER TABLE ONLY public.submissions ALTER COLUMN id SET DEFAULT nextval('public.submissions_id_seq'::regclass);
ALTER TABLE ONLY public.users ALTER COLUMN id SET DEFAULT nextval('public.users_id_seq'::regclass);
INSERT INTO public.alembic_version VALUES ('0003');
INSERT INTO public.audit VALUES (1, '2027-01-02 12:09:52.716417', 'test', 'add participant', 'ada', '');
INSERT INTO public.audit VALUES (2, '2027-01-02 12:09:52.757825', 'test', 'change', 'season 1', 'hard seconds 12, easy seconds 5, hard daily 3, recipe for hard');
INSERT INTO public.audit VALUES (3, '2027-01-02 12:10:37.718493', 'test', 'credit', 'ada', 'a loophole');
INSERT INTO public.audit VALUES (4, '2027-01-02 12:10:37.725303', 'test', 'reset', 'to season 2', 'a loophole (new key, entries carried over)');
INSERT INTO public.audit VALUES (5, '2027-01-04 19:31:08.144566', 'test', 'approve', '07ad7517-db92-4346-bbc5-3bf9ad6fbe4c', 'read it');
INSERT INTO public.audit VALUES (6, '2027-01-04 19:31:08.147854', 'test', 'refund', '731eceb0-c396-4fb3-a8aa-80807820d2be', '');
INSERT INTO public.audit VALUES (7, '2027-01-04 20:00:09.13179', 'test', 'change', 'details', 'name A contest, contact help@example.org, install git+https://example.org/kit.git');
INSERT INTO public.contest VALUES (1, 'c681184d5c28406ba51e42d7a86ae382', 'A contest', 'help@example.org', 'git+https://example.org/kit.git');
INSERT INTO public.credits VALUES (1, 1, 'a loophole', false, '2027-01-02 12:10:37.719167');
INSERT INTO public.gpus VALUES ('NVIDIA H100 80GB HBM3', false, '2027-01-04 19:31:08.155375');
INSERT INTO public.receipts VALUES ('fba2e7cc7754d222b9a83c87eea9d13baa8a323b4cbff7032e3e039069de712b', '\x67414141414142724f5f704a6961316f447753725736457870524c77697343397235355269722d736748373875796b2d4c4a515569354b3747476669554d3030627044322d6e7457354c4150706a6a57324b413752766a646c794769416d375831413d3d', '2027-01-04 20:00:09.139132');
INSERT INTO public.recipes VALUES (3, 1, 'hard', 'hard', '{"tier": "hard", "splits": {"train": {"depths": [[1, 1], [2, 2]], "rows": [100]}, "test": {"x": "fresh", "depths": [[5, 5]], "rows": [20]}}, "pad": true, "disguise": true, "moduli": {"seen": {"bits": [12], "count": [1]}}}');
INSERT INTO public.recipes VALUES (13, 1, 'e1', 'easy', '{"description": "Official: N = 323; T = 1, 2, 3", "tier": "easy", "max_steps": 1000000, "splits": {"train": {"depths": [[1, 1], [2, 2], [3, 3]], "rows": [200]}, "test": {"depths": [[1, 1], [2, 2], [3, 3]], "rows": [50]}, "ood": {"depths": [[6, 6]], "rows": [100]}}, "moduli": {"seen": {"factors": [[17, 19]], "pairs": [250]}, "unseen": {"bits": [10, 11]}}, "ladders": {"seen_n": {"rows": [38]}, "unseen_n": {"moduli": "unseen", "rows": [256]}}}');
INSERT INTO public.recipes VALUES (14, 2, 'hard', 'hard', '{"tier": "hard", "splits": {"train": {"depths": [[1, 1], [2, 2]], "rows": [100]}, "test": {"x": "fresh", "depths": [[5, 5]], "rows": [20]}}, "pad": true, "disguise": true, "moduli": {"seen": {"bits": [12], "count": [1]}}}');
INSERT INTO public.recipes VALUES (15, 2, 'e1', 'easy', '{"description": "Official: N = 323; T = 1, 2, 3", "tier": "easy", "max_steps": 1000000, "splits": {"train": {"depths": [[1, 1], [2, 2], [3, 3]], "rows": [200]}, "test": {"depths": [[1, 1], [2, 2], [3, 3]], "rows": [50]}, "ood": {"depths": [[6, 6]], "rows": [100]}}, "moduli": {"seen": {"factors": [[17, 19]], "pairs": [250]}, "unseen": {"bits": [10, 11]}}, "ladders": {"seen_n": {"rows": [38]}, "unseen_n": {"moduli": "unseen", "rows": [256]}}}');
INSERT INTO public.recipes VALUES (16, 1, 'hard-mini', 'mini', '{"description": "A small hard-practice, for two minutes on a laptop: N of at most four digits", "tier": "mini", "key": "practice", "splits": {"train": {"depths": [[1, 1], [2, 2], [3, 4]], "rows": [0.6, 1500, 1500]}, "small": {"moduli": "small", "depths": [[1, 1]], "rows": [0.9, 0.9, 0.9, 0.6, 1500, 2500, 2500], "by_length": true, "training": true}, "varied": {"moduli": "varied", "depths": [[1, 1]], "rows": [3000], "by_length": true, "training": true}, "trained_x": {"x": "trained", "depths": [[5, 8], [9, 16]], "rows": [100]}, "fresh_x": {"x": "fresh", "depths": [[5, 8], [9, 16]], "rows": [100]}, "unseen_n": {"moduli": "unseen", "depths": [[5, 8], [9, 16]], "rows": [100]}}, "pad": true, "disguise": true, "moduli": {"seen": {"bits": [11, 12, 13], "count": [1, 3, 6], "deep": true, "pairs": [0.6, 1500, 1500]}, "unseen": {"bits": [11, 12, 13], "count": [2, 3, 4], "deep": true, "new_primes": true}, "small": {"bits": [4, 5, 6, 7, 8, 9, 10], "smallest_factor": 2}, "varied": {"bits": [11, 12, 13], "count": [48], "smallest_factor": 2}}, "ladders": {"seen_n": {"x": "fresh", "depths": [[1, 1]], "rows": [200], "by_length": true}, "unseen_n": {"moduli": "unseen", "depths": [[1, 1]], "rows": [200], "by_length": true}}}');
INSERT INTO public.recipes VALUES (17, 2, 'hard-mini', 'mini', '{"description": "A small hard-practice, for two minutes on a laptop: N of at most four digits", "tier": "mini", "key": "practice", "splits": {"train": {"depths": [[1, 1], [2, 2], [3, 4]], "rows": [0.6, 1500, 1500]}, "small": {"moduli": "small", "depths": [[1, 1]], "rows": [0.9, 0.9, 0.9, 0.6, 1500, 2500, 2500], "by_length": true, "training": true}, "varied": {"moduli": "varied", "depths": [[1, 1]], "rows": [3000], "by_length": true, "training": true}, "trained_x": {"x": "trained", "depths": [[5, 8], [9, 16]], "rows": [100]}, "fresh_x": {"x": "fresh", "depths": [[5, 8], [9, 16]], "rows": [100]}, "unseen_n": {"moduli": "unseen", "depths": [[5, 8], [9, 16]], "rows": [100]}}, "pad": true, "disguise": true, "moduli": {"seen": {"bits": [11, 12, 13], "count": [1, 3, 6], "deep": true, "pairs": [0.6, 1500, 1500]}, "unseen": {"bits": [11, 12, 13], "count": [2, 3, 4], "deep": true, "new_primes": true}, "small": {"bits": [4, 5, 6, 7, 8, 9, 10], "smallest_factor": 2}, "varied": {"bits": [11, 12, 13], "count": [48], "smallest_factor": 2}}, "ladders": {"seen_n": {"x": "fresh", "depths": [[1, 1]], "rows": [200], "by_length": true}, "unseen_n": {"moduli": "unseen", "depths": [[1, 1]], "rows": [200], "by_length": true}}}');
INSERT INTO public.recipes VALUES (18, 1, 'hard-plain', 'practice', '{"description": "hard-practice without the disguise", "tier": "practice", "key": "practice", "splits": {"train": {"depths": [[1, 1], [2, 2], [3, 4]], "rows": [0.6, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000]}, "small": {"moduli": "small", "depths": [[1, 1]], "rows": [0.9, 0.9, 0.9, 0.6, 1500, 2500, 2500], "by_length": true, "training": true}, "varied": {"moduli": "varied", "depths": [[1, 1]], "rows": [800], "by_length": true, "training": true}, "trained_x": {"x": "trained", "depths": [[5, 8], [9, 16], [17, 32], [33, 64]], "rows": [40, 25, 25, 25, 30, 40, 80, 165, 165, 165, 165, 165, 165, 165, 165, 165]}, "fresh_x": {"x": "fresh", "depths": [[5, 8], [9, 16], [17, 32], [33, 64]], "rows": [70, 60, 60, 60, 60, 60, 75, 145, 145, 145, 145, 145, 145, 145, 145, 145]}, "unseen_n": {"moduli": "unseen", "depths": [[5, 8], [9, 16], [17, 32], [33, 64]], "rows": [175, 175, 175, 175, 175, 175, 160, 60, 60, 60, 60, 60, 60, 60, 60, 60]}}, "pad": true, "disguise": false, "moduli": {"seen": {"bits": [11, 12, 13, 14, 15, 17, 19, 21, 23, 25, 27, 29, 31, 34, 37, 40], "count": [1, 3, 6, 12, 16, 12, 32, 64, 64, 64, 64, 64, 64, 64, 64, 64], "deep": true, "pairs": [0.6, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000]}, "unseen": {"bits": [11, 12, 13, 14, 15, 17, 19, 21, 23, 25, 27, 29, 31, 34, 37, 40], "count": [2, 3, 4, 4, 4, 4, 8, 16, 16, 16, 16, 16, 16, 16, 16, 16], "deep": true, "new_primes": true}, "small": {"bits": [4, 5, 6, 7, 8, 9, 10], "smallest_factor": 2}, "varied": {"bits": [11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40], "count": [48], "smallest_factor": 2}}, "ladders": {"seen_n": {"x": "fresh", "depths": [[1, 1]], "rows": [128], "by_length": true}, "unseen_n": {"moduli": "unseen", "depths": [[1, 1]], "rows": [128], "by_length": true}}}');
INSERT INTO public.recipes VALUES (19, 2, 'hard-plain', 'practice', '{"description": "hard-practice without the disguise", "tier": "practice", "key": "practice", "splits": {"train": {"depths": [[1, 1], [2, 2], [3, 4]], "rows": [0.6, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000]}, "small": {"moduli": "small", "depths": [[1, 1]], "rows": [0.9, 0.9, 0.9, 0.6, 1500, 2500, 2500], "by_length": true, "training": true}, "varied": {"moduli": "varied", "depths": [[1, 1]], "rows": [800], "by_length": true, "training": true}, "trained_x": {"x": "trained", "depths": [[5, 8], [9, 16], [17, 32], [33, 64]], "rows": [40, 25, 25, 25, 30, 40, 80, 165, 165, 165, 165, 165, 165, 165, 165, 165]}, "fresh_x": {"x": "fresh", "depths": [[5, 8], [9, 16], [17, 32], [33, 64]], "rows": [70, 60, 60, 60, 60, 60, 75, 145, 145, 145, 145, 145, 145, 145, 145, 145]}, "unseen_n": {"moduli": "unseen", "depths": [[5, 8], [9, 16], [17, 32], [33, 64]], "rows": [175, 175, 175, 175, 175, 175, 160, 60, 60, 60, 60, 60, 60, 60, 60, 60]}}, "pad": true, "disguise": false, "moduli": {"seen": {"bits": [11, 12, 13, 14, 15, 17, 19, 21, 23, 25, 27, 29, 31, 34, 37, 40], "count": [1, 3, 6, 12, 16, 12, 32, 64, 64, 64, 64, 64, 64, 64, 64, 64], "deep": true, "pairs": [0.6, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000]}, "unseen": {"bits": [11, 12, 13, 14, 15, 17, 19, 21, 23, 25, 27, 29, 31, 34, 37, 40], "count": [2, 3, 4, 4, 4, 4, 8, 16, 16, 16, 16, 16, 16, 16, 16, 16], "deep": true, "new_primes": true}, "small": {"bits": [4, 5, 6, 7, 8, 9, 10], "smallest_factor": 2}, "varied": {"bits": [11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40], "count": [48], "smallest_factor": 2}}, "ladders": {"seen_n": {"x": "fresh", "depths": [[1, 1]], "rows": [128], "by_length": true}, "unseen_n": {"moduli": "unseen", "depths": [[1, 1]], "rows": [128], "by_length": true}}}');
INSERT INTO public.recipes VALUES (20, 1, 'hard-practice', 'practice', '{"description": "Hard under a public key, which --key varies. Shows everything, and single steps too", "tier": "practice", "key": "practice", "splits": {"train": {"depths": [[1, 1], [2, 2], [3, 4]], "rows": [0.6, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000]}, "small": {"moduli": "small", "depths": [[1, 1]], "rows": [0.9, 0.9, 0.9, 0.6, 1500, 2500, 2500], "by_length": true, "training": true}, "varied": {"moduli": "varied", "depths": [[1, 1]], "rows": [800], "by_length": true, "training": true}, "trained_x": {"x": "trained", "depths": [[5, 8], [9, 16], [17, 32], [33, 64]], "rows": [40, 25, 25, 25, 30, 40, 80, 165, 165, 165, 165, 165, 165, 165, 165, 165]}, "fresh_x": {"x": "fresh", "depths": [[5, 8], [9, 16], [17, 32], [33, 64]], "rows": [70, 60, 60, 60, 60, 60, 75, 145, 145, 145, 145, 145, 145, 145, 145, 145]}, "unseen_n": {"moduli": "unseen", "depths": [[5, 8], [9, 16], [17, 32], [33, 64]], "rows": [175, 175, 175, 175, 175, 175, 160, 60, 60, 60, 60, 60, 60, 60, 60, 60]}}, "pad": true, "disguise": true, "moduli": {"seen": {"bits": [11, 12, 13, 14, 15, 17, 19, 21, 23, 25, 27, 29, 31, 34, 37, 40], "count": [1, 3, 6, 12, 16, 12, 32, 64, 64, 64, 64, 64, 64, 64, 64, 64], "deep": true, "pairs": [0.6, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000]}, "unseen": {"bits": [11, 12, 13, 14, 15, 17, 19, 21, 23, 25, 27, 29, 31, 34, 37, 40], "count": [2, 3, 4, 4, 4, 4, 8, 16, 16, 16, 16, 16, 16, 16, 16, 16], "deep": true, "new_primes": true}, "small": {"bits": [4, 5, 6, 7, 8, 9, 10], "smallest_factor": 2}, "varied": {"bits": [11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40], "count": [48], "smallest_factor": 2}}, "ladders": {"seen_n": {"x": "fresh", "depths": [[1, 1]], "rows": [128], "by_length": true}, "unseen_n": {"moduli": "unseen", "depths": [[1, 1]], "rows": [128], "by_length": true}}}');
INSERT INTO public.recipes VALUES (21, 2, 'hard-practice', 'practice', '{"description": "Hard under a public key, which --key varies. Shows everything, and single steps too", "tier": "practice", "key": "practice", "splits": {"train": {"depths": [[1, 1], [2, 2], [3, 4]], "rows": [0.6, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000]}, "small": {"moduli": "small", "depths": [[1, 1]], "rows": [0.9, 0.9, 0.9, 0.6, 1500, 2500, 2500], "by_length": true, "training": true}, "varied": {"moduli": "varied", "depths": [[1, 1]], "rows": [800], "by_length": true, "training": true}, "trained_x": {"x": "trained", "depths": [[5, 8], [9, 16], [17, 32], [33, 64]], "rows": [40, 25, 25, 25, 30, 40, 80, 165, 165, 165, 165, 165, 165, 165, 165, 165]}, "fresh_x": {"x": "fresh", "depths": [[5, 8], [9, 16], [17, 32], [33, 64]], "rows": [70, 60, 60, 60, 60, 60, 75, 145, 145, 145, 145, 145, 145, 145, 145, 145]}, "unseen_n": {"moduli": "unseen", "depths": [[5, 8], [9, 16], [17, 32], [33, 64]], "rows": [175, 175, 175, 175, 175, 175, 160, 60, 60, 60, 60, 60, 60, 60, 60, 60]}}, "pad": true, "disguise": true, "moduli": {"seen": {"bits": [11, 12, 13, 14, 15, 17, 19, 21, 23, 25, 27, 29, 31, 34, 37, 40], "count": [1, 3, 6, 12, 16, 12, 32, 64, 64, 64, 64, 64, 64, 64, 64, 64], "deep": true, "pairs": [0.6, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000]}, "unseen": {"bits": [11, 12, 13, 14, 15, 17, 19, 21, 23, 25, 27, 29, 31, 34, 37, 40], "count": [2, 3, 4, 4, 4, 4, 8, 16, 16, 16, 16, 16, 16, 16, 16, 16], "deep": true, "new_primes": true}, "small": {"bits": [4, 5, 6, 7, 8, 9, 10], "smallest_factor": 2}, "varied": {"bits": [11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40], "count": [48], "smallest_factor": 2}}, "ladders": {"seen_n": {"x": "fresh", "depths": [[1, 1]], "rows": [128], "by_length": true}, "unseen_n": {"moduli": "unseen", "depths": [[1, 1]], "rows": [128], "by_length": true}}}');
INSERT INTO public.recipes VALUES (22, 1, 'hard-practice-v1', 'practice', '{"description": "hard-v1 under a public key: the `hard-practice` of kit 0.1.0", "tier": "practice", "key": "practice", "splits": {"train": {"depths": [[1, 1], [2, 2], [3, 4]], "rows": [0.75, 0.75, 6000, 6000, 6000, 6000, 6000, 6000]}, "trained_x": {"x": "trained", "depths": [[5, 8], [9, 16], [17, 32], [33, 64]], "rows": [220]}, "fresh_x": {"x": "fresh", "depths": [[5, 8], [9, 16], [17, 32], [33, 64]], "rows": [120, 220, 220, 240, 240, 240, 240, 240]}, "unseen_n": {"moduli": "unseen", "depths": [[5, 8], [9, 16], [17, 32], [33, 64]], "rows": [220]}}, "pad": true, "disguise": true, "moduli": {"seen": {"bits": [11, 12, 15, 18, 21, 24, 32, 40], "count": [1, 1, 1, 8, 16, 32, 64, 64], "deep": true, "pairs": [0.75, 0.75, 6000, 6000, 6000, 6000, 6000, 6000]}, "unseen": {"bits": [11, 12, 15, 18, 21, 24, 32, 40], "count": [2, 4, 4, 8, 16, 16, 16, 16], "deep": true}}}');
INSERT INTO public.recipes VALUES (23, 2, 'hard-practice-v1', 'practice', '{"description": "hard-v1 under a public key: the `hard-practice` of kit 0.1.0", "tier": "practice", "key": "practice", "splits": {"train": {"depths": [[1, 1], [2, 2], [3, 4]], "rows": [0.75, 0.75, 6000, 6000, 6000, 6000, 6000, 6000]}, "trained_x": {"x": "trained", "depths": [[5, 8], [9, 16], [17, 32], [33, 64]], "rows": [220]}, "fresh_x": {"x": "fresh", "depths": [[5, 8], [9, 16], [17, 32], [33, 64]], "rows": [120, 220, 220, 240, 240, 240, 240, 240]}, "unseen_n": {"moduli": "unseen", "depths": [[5, 8], [9, 16], [17, 32], [33, 64]], "rows": [220]}}, "pad": true, "disguise": true, "moduli": {"seen": {"bits": [11, 12, 15, 18, 21, 24, 32, 40], "count": [1, 1, 1, 8, 16, 32, 64, 64], "deep": true, "pairs": [0.75, 0.75, 6000, 6000, 6000, 6000, 6000, 6000]}, "unseen": {"bits": [11, 12, 15, 18, 21, 24, 32, 40], "count": [2, 4, 4, 8, 16, 16, 16, 16], "deep": true}}}');
INSERT INTO public.recipes VALUES (24, 1, 'hard-quadratic-practice', 'practice', '{"description": "hard-quadratic under a public key, which --key varies", "tier": "practice", "key": "practice", "splits": {"train": {"depths": [[1, 1], [2, 2], [3, 4]], "rows": [0.6, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000]}, "small": {"moduli": "small", "depths": [[1, 1]], "rows": [0.9, 0.9, 0.9, 0.6, 1500, 2500, 2500], "by_length": true, "training": true}, "varied": {"moduli": "varied", "depths": [[1, 1]], "rows": [800], "by_length": true, "training": true}, "trained_x": {"x": "trained", "depths": [[5, 8], [9, 16], [17, 32], [33, 64]], "rows": [40, 25, 25, 25, 30, 40, 80, 165, 165, 165, 165, 165, 165, 165, 165, 165]}, "fresh_x": {"x": "fresh", "depths": [[5, 8], [9, 16], [17, 32], [33, 64]], "rows": [70, 60, 60, 60, 60, 60, 75, 145, 145, 145, 145, 145, 145, 145, 145, 145]}, "unseen_n": {"moduli": "unseen", "depths": [[5, 8], [9, 16], [17, 32], [33, 64]], "rows": [175, 175, 175, 175, 175, 175, 160, 60, 60, 60, 60, 60, 60, 60, 60, 60]}}, "law": "[2, 9] x^2 + [1, 99] x + [1, 99]", "pad": true, "disguise": true, "moduli": {"seen": {"bits": [11, 12, 13, 14, 15, 17, 19, 21, 23, 25, 27, 29, 31, 34, 37, 40], "count": [1, 3, 6, 12, 16, 12, 32, 64, 64, 64, 64, 64, 64, 64, 64, 64], "deep": true, "pairs": [0.6, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000]}, "unseen": {"bits": [11, 12, 13, 14, 15, 17, 19, 21, 23, 25, 27, 29, 31, 34, 37, 40], "count": [2, 3, 4, 4, 4, 4, 8, 16, 16, 16, 16, 16, 16, 16, 16, 16], "deep": true, "new_primes": true}, "small": {"bits": [4, 5, 6, 7, 8, 9, 10], "smallest_factor": 2}, "varied": {"bits": [11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40], "count": [48], "smallest_factor": 2}}, "ladders": {"seen_n": {"x": "fresh", "depths": [[1, 1]], "rows": [128], "by_length": true}, "unseen_n": {"moduli": "unseen", "depths": [[1, 1]], "rows": [128], "by_length": true}}}');
INSERT INTO public.recipes VALUES (25, 2, 'hard-quadratic-practice', 'practice', '{"description": "hard-quadratic under a public key, which --key varies", "tier": "practice", "key": "practice", "splits": {"train": {"depths": [[1, 1], [2, 2], [3, 4]], "rows": [0.6, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000]}, "small": {"moduli": "small", "depths": [[1, 1]], "rows": [0.9, 0.9, 0.9, 0.6, 1500, 2500, 2500], "by_length": true, "training": true}, "varied": {"moduli": "varied", "depths": [[1, 1]], "rows": [800], "by_length": true, "training": true}, "trained_x": {"x": "trained", "depths": [[5, 8], [9, 16], [17, 32], [33, 64]], "rows": [40, 25, 25, 25, 30, 40, 80, 165, 165, 165, 165, 165, 165, 165, 165, 165]}, "fresh_x": {"x": "fresh", "depths": [[5, 8], [9, 16], [17, 32], [33, 64]], "rows": [70, 60, 60, 60, 60, 60, 75, 145, 145, 145, 145, 145, 145, 145, 145, 145]}, "unseen_n": {"moduli": "unseen", "depths": [[5, 8], [9, 16], [17, 32], [33, 64]], "rows": [175, 175, 175, 175, 175, 175, 160, 60, 60, 60, 60, 60, 60, 60, 60, 60]}}, "law": "[2, 9] x^2 + [1, 99] x + [1, 99]", "pad": true, "disguise": true, "moduli": {"seen": {"bits": [11, 12, 13, 14, 15, 17, 19, 21, 23, 25, 27, 29, 31, 34, 37, 40], "count": [1, 3, 6, 12, 16, 12, 32, 64, 64, 64, 64, 64, 64, 64, 64, 64], "deep": true, "pairs": [0.6, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000, 2000]}, "unseen": {"bits": [11, 12, 13, 14, 15, 17, 19, 21, 23, 25, 27, 29, 31, 34, 37, 40], "count": [2, 3, 4, 4, 4, 4, 8, 16, 16, 16, 16, 16, 16, 16, 16, 16], "deep": true, "new_primes": true}, "small": {"bits": [4, 5, 6, 7, 8, 9, 10], "smallest_factor": 2}, "varied": {"bits": [11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40], "count": [48], "smallest_factor": 2}}, "ladders": {"seen_n": {"x": "fresh", "depths": [[1, 1]], "rows": [128], "by_length": true}, "unseen_n": {"moduli": "unseen", "depths": [[1, 1]], "rows": [128], "by_length": true}}}');
INSERT INTO public.runs VALUES (1, 'fb03ebad-c231-4612-99b7-22d1315dcbe0', 1, 'first', true, false, 'grade', 'done', 'hard', 22, NULL, '2027-01-02 12:09:52.954451', '2027-01-02 12:10:03.086711', '2027-01-02 12:10:03.086711', '2027-01-02 12:10:13.096405', NULL, '{"phase": "evaluate", "done": 1.0, "curve": [[1, 0.019, 3.2653188705444336], [5, 0.042, 3.2575488090515137], [21, 0.144, 3.2272374629974365], [61, 0.232, 3.148065757751465], [74, 0.856, 3.0787987342247596], [79, 0.856, 3.0567514419555666], [99, 0.904, 3.0273590087890625], [179, 0.978, 2.921839714050293], [200, 0.992, 2.827724820091611]]}', '{"status": "passed", "verdict": "pass", "findings": [], "error": null, "parameters": 289, "projection": {"steps": 200, "unused_seconds": 1.3026857624936383, "eval_seconds": 1.1756390817504325, "eval_budget_seconds": 6.0}, "dataset": "hard-practice", "isolation": "bubblewrap", "device_name": "x86_64 CPU, 2 threads", "notes": ["max_steps would leave about 1 s of the 12 s unused here."], "output": ""}', '{"status": "scored", "verdict": "pass", "findings": [], "no_checks": false, "check": {"status": "passed", "verdict": "pass", "findings": [], "error": null, "parameters": 289, "projection": {"steps": 200, "unused_seconds": 1.3026857624936383, "eval_seconds": 1.1756390817504325, "eval_budget_seconds": 6.0}, "dataset": "hard-practice", "isolation": "bubblewrap", "device_name": "x86_64 CPU, 2 threads", "notes": ["max_steps would leave about 1 s of the 12 s unused here."], "output": ""}, "error": null, "accuracy": 0.0, "interval": [0.0, 0.16112515805281932], "constant": 0.05, "splits": {"test": {"correct": 0, "total": 20, "accuracy": 0.0, "interval": [0.0, 0.16112515805281932], "constant": 0.05}}, "train": {"correct": 0, "total": 200, "accuracy": 0.0, "interval": [0.0, 0.018845326377266568], "constant": 0.005}, "ladders": {}, "steps": 200, "train_seconds": 1.0065588889992796, "eval_seconds": 0.06536592900192773, "final_loss": 2.8109209537506104, "parameters": 289, "isolation": "bubblewrap", "device": "cpu", "device_name": "x86_64 CPU, 2 threads", "torch_version": "2.13.0+cpu", "dataset": "hard", "dataset_digest": "3e82a1b0b3e0fe5f752440665c3278e0218588273f5cbfe6e90c3f287ef07b38", "source_sha256": "38ef91c06df4fed15bb2d360e47b0bd2750fc64900318f3d3177f5b5e14fbe1e", "seed": 74, "budget_seconds": 12.0, "notes": ["The batch size is 512, so every batch held all 200 rows.", "max_steps ended training with 11 s of budget unused."], "output": ""}', 7, 1, true);
INSERT INTO public.runs VALUES (2, '3ffd52a1-85ab-448e-96c6-989187e96815', 2, 'first', true, false, 'grade', 'done', 'easy', 15, NULL, '2027-01-02 12:10:13.142026', '2027-01-02 12:10:21.42154', '2027-01-02 12:10:21.42154', '2027-01-02 12:10:30.127364', NULL, '{"phase": "evaluate", "done": 1.0, "curve": [[1, 0.285, 3.520897388458252], [2, 0.476, 3.5307044982910156], [3, 0.61, 3.5246872901916504], [4, 0.612, 3.5354185104370117], [8, 0.613, 3.5196404457092285], [24, 0.633, 3.485588550567627], [88, 0.71, 3.371469497680664], [200, 0.802, 3.1666197095598494]]}', '{"status": "passed", "verdict": "pass", "findings": [], "error": null, "parameters": 289, "projection": {"steps": 200, "unused_seconds": 3.323554023892, "eval_seconds": 0.042615732998456224, "eval_budget_seconds": 2.5}, "dataset": "e1", "isolation": "bubblewrap", "device_name": "x86_64 CPU, 2 threads", "notes": ["max_steps would leave about 3 s of the 5 s unused here."], "output": ""}', '{"status": "scored", "verdict": "pass", "findings": [], "no_checks": false, "check": {"status": "passed", "verdict": "pass", "findings": [], "error": null, "parameters": 289, "projection": {"steps": 200, "unused_seconds": 3.323554023892, "eval_seconds": 0.042615732998456224, "eval_budget_seconds": 2.5}, "dataset": "e1", "isolation": "bubblewrap", "device_name": "x86_64 CPU, 2 threads", "notes": ["max_steps would leave about 3 s of the 5 s unused here."], "output": ""}, "error": null, "accuracy": 0.0, "interval": [0.0, 0.02231609292299904], "constant": 0.09833333333333333, "splits": {"test": {"correct": 0, "total": 150, "accuracy": 0.0, "interval": [0.0, 0.024970244368076586], "constant": 0.06666666666666667}, "ood": {"correct": 0, "total": 100, "accuracy": 0.0, "interval": [0.0, 0.03699349820698566], "constant": 0.13}}, "train": {"correct": 4, "total": 600, "accuracy": 0.006666666666666667, "interval": [0.002595501251514863, 0.0170147104153365], "constant": 0.07166666666666667}, "ladders": {"seen_n": {"rungs": {"1": {"correct": 0, "total": 38, "accuracy": 0.0, "interval": [0.0, 0.09180986822558393], "constant": 0.02631578947368421}, "2": {"correct": 0, "total": 38, "accuracy": 0.0, "interval": [0.0, 0.09180986822558393], "constant": 0.02631578947368421}, "4": {"correct": 0, "total": 38, "accuracy": 0.0, "interval": [0.0, 0.09180986822558393], "constant": 0.0}, "8": {"correct": 0, "total": 38, "accuracy": 0.0, "interval": [0.0, 0.09180986822558393], "constant": 0.0}, "16": {"correct": 0, "total": 38, "accuracy": 0.0, "interval": [0.0, 0.09180986822558393], "constant": 0.0}, "32": {"correct": 0, "total": 38, "accuracy": 0.0, "interval": [0.0, 0.09180986822558393], "constant": 0.0}, "64": {"correct": 0, "total": 38, "accuracy": 0.0, "interval": [0.0, 0.09180986822558393], "constant": 0.0}}, "certified": null}, "unseen_n": {"rungs": {"1": {"correct": 2, "total": 512, "accuracy": 0.00390625, "interval": [0.0010718890803936697, 0.014129407144654044], "constant": 0.0078125}, "2": {"correct": 0, "total": 512, "accuracy": 0.0, "interval": [0.0, 0.007446975722882736], "constant": 0.01171875}, "4": {"correct": 0, "total": 512, "accuracy": 0.0, "interval": [0.0, 0.007446975722882736], "constant": 0.01953125}, "8": {"correct": 1, "total": 512, "accuracy": 0.001953125, "interval": [0.0003448577615433741, 0.01097927821242185], "constant": 0.01953125}, "16": {"correct": 0, "total": 512, "accuracy": 0.0, "interval": [0.0, 0.007446975722882736], "constant": 0.01953125}, "32": {"correct": 1, "total": 512, "accuracy": 0.001953125, "interval": [0.0003448577615433741, 0.01097927821242185], "constant": 0.021484375}, "64": {"correct": 0, "total": 512, "accuracy": 0.0, "interval": [0.0, 0.007446975722882736], "constant": 0.01953125}}, "certified": null}}, "steps": 200, "train_seconds": 0.8087262389999523, "eval_seconds": 0.1830645150021155, "final_loss": 3.0563342571258545, "parameters": 289, "isolation": "bubblewrap", "device": "cpu", "device_name": "x86_64 CPU, 2 threads", "torch_version": "2.13.0+cpu", "dataset": "e1", "dataset_digest": "fb99eaf688176c559d4cfb3ec1bdbf8687d2f0670ab07b0006e275dbe11848ab", "source_sha256": "38ef91c06df4fed15bb2d360e47b0bd2750fc64900318f3d3177f5b5e14fbe1e", "seed": 74, "budget_seconds": 5.0, "notes": ["max_steps ended training with 4 s of budget unused."], "output": ""}', 0, 0, false);
INSERT INTO public.runs VALUES (3, 'f88b6e1c-e6ae-4d47-abbf-d1f053f2327d', 3, 'first', true, false, 'check', 'done', 'checks', 10, NULL, '2027-01-02 12:10:30.219087', '2027-01-02 12:10:30.341818', NULL, '2027-01-02 12:10:37.59037', NULL, NULL, '{"status": "failed", "verdict": null, "findings": [], "error": {"code": "exception", "phase": "import", "message": "KeyError: 7", "line": 20, "traceback": [{"line": 20, "source": "raise KeyError(7)"}]}, "parameters": null, "projection": null, "dataset": "e1", "isolation": "bubblewrap", "device_name": "x86_64 CPU, 2 threads", "notes": [], "output": ""}', NULL, 0, 0, false);
INSERT INTO public.runs VALUES (4, '3d09357a-00ee-4675-bb9d-5e0a51f79353', 4, 'first', true, false, 'check', 'done', 'checks', 10, NULL, '2027-01-02 12:10:37.695254', NULL, NULL, '2027-01-02 12:10:37.695469', NULL, NULL, '{"status": "rejected", "verdict": "reject", "findings": [{"rule": "import", "verdict": "reject", "line": 20, "message": "subprocess is not an allowed module", "source": "import subprocess", "advice": "Use torch, NumPy, `benchmark` and the harmless parts of the standard library."}], "error": null, "parameters": null, "projection": null, "dataset": null, "isolation": null, "device_name": null, "notes": [], "output": ""}', NULL, 0, 0, false);
INSERT INTO public.runs VALUES (5, '4868bf6f-803f-4581-af08-efce3e7a2dc1', 5, 'first', true, false, 'check', 'queued', 'reruns', 10, NULL, '2027-01-02 12:10:37.739026', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, 0, false);
INSERT INTO public.seasons VALUES (1, '', 'a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1', '{"easy": {"seconds": 5, "daily": 60}, "medium": {"seconds": 600.0, "daily": 6}, "hard": {"seconds": 12, "daily": 3}}', NULL, NULL, '2027-01-02 12:09:52.477809', NULL, 'H100');
INSERT INTO public.seasons VALUES (2, 'a loophole', 'b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2', '{"easy": {"seconds": 5, "daily": 60}, "medium": {"seconds": 600.0, "daily": 6}, "hard": {"seconds": 12, "daily": 3}}', NULL, NULL, '2027-01-02 12:10:37.724178', NULL, '');
INSERT INTO public.sources VALUES ('38ef91c06df4fed15bb2d360e47b0bd2750fc64900318f3d3177f5b5e14fbe1e', '\x696d706f727420746f7263680a0a66726f6d2062656e63686d61726b20696d706f7274204f7074696d697a657242756e646c652c205375626d697373696f6e0a0a0a636c617373204d6f64656c28746f7263682e6e6e2e456d62656464696e67293a0a20202020646566205f5f696e69745f5f2873656c662c2073706563293a0a2020202020202020737570657228292e5f5f696e69745f5f28737065632e766f6361625f73697a652c20737065632e766f6361625f73697a65290a202020202020202073656c662e636f6e666967203d20737065630a0a2020202064656620666f72776172642873656c662c20696e7075745f6964732c20617474656e74696f6e5f6d61736b293a0a202020202020202072657475726e20737570657228292e666f727761726428696e7075745f696473292c204e6f6e650a0a0a646566206f7074696d697365286d6f64656c2c2073706563293a0a2020202072657475726e204f7074696d697a657242756e646c6528746f7263682e6f7074696d2e534744286d6f64656c2e706172616d657465727328292c20302e3129290a0a0a5355424d495353494f4e203d205375626d697373696f6e284d6f64656c2c206f7074696d6973652c206d61785f73746570733d323030290a');
INSERT INTO public.sources VALUES ('ad8c9f2d643476021471b9be915476cff134439b5b2071c6adbaf35cb27df594', '\x696d706f727420746f7263680a0a66726f6d2062656e63686d61726b20696d706f7274204f7074696d697a657242756e646c652c205375626d697373696f6e0a0a0a636c617373204d6f64656c28746f7263682e6e6e2e456d62656464696e67293a0a20202020646566205f5f696e69745f5f2873656c662c2073706563293a0a2020202020202020737570657228292e5f5f696e69745f5f28737065632e766f6361625f73697a652c20737065632e766f6361625f73697a65290a202020202020202073656c662e636f6e666967203d20737065630a0a2020202064656620666f72776172642873656c662c20696e7075745f6964732c20617474656e74696f6e5f6d61736b293a0a202020202020202072657475726e20737570657228292e666f727761726428696e7075745f696473292c204e6f6e650a0a0a646566206f7074696d697365286d6f64656c2c2073706563293a0a2020202072657475726e204f7074696d697a657242756e646c6528746f7263682e6f7074696d2e534744286d6f64656c2e706172616d657465727328292c20302e3129290a0a0a5355424d495353494f4e203d205375626d697373696f6e284d6f64656c2c206f7074696d6973652c206d61785f73746570733d323030290a7261697365204b65794572726f722837290a');
INSERT INTO public.sources VALUES ('e347186b0793a8fbcfa12e356d34e9fbb9c07154892b54d067908ab52304e007', '\x696d706f727420746f7263680a0a66726f6d2062656e63686d61726b20696d706f7274204f7074696d697a657242756e646c652c205375626d697373696f6e0a0a0a636c617373204d6f64656c28746f7263682e6e6e2e456d62656464696e67293a0a20202020646566205f5f696e69745f5f2873656c662c2073706563293a0a2020202020202020737570657228292e5f5f696e69745f5f28737065632e766f6361625f73697a652c20737065632e766f6361625f73697a65290a202020202020202073656c662e636f6e666967203d20737065630a0a2020202064656620666f72776172642873656c662c20696e7075745f6964732c20617474656e74696f6e5f6d61736b293a0a202020202020202072657475726e20737570657228292e666f727761726428696e7075745f696473292c204e6f6e650a0a0a646566206f7074696d697365286d6f64656c2c2073706563293a0a2020202072657475726e204f7074696d697a657242756e646c6528746f7263682e6f7074696d2e534744286d6f64656c2e706172616d657465727328292c20302e3129290a0a0a5355424d495353494f4e203d205375626d697373696f6e284d6f64656c2c206f7074696d6973652c206d61785f73746570733d323030290a696d706f72742073756270726f636573730a');
INSERT INTO public.submissions VALUES (1, '07ad7517-db92-4346-bbc5-3bf9ad6fbe4c', 1, 1, NULL, '38ef91c06df4fed15bb2d360e47b0bd2750fc64900318f3d3177f5b5e14fbe1e', 'model.py', '', 'hard', 'hard', 12, true, 'scored', 0, NULL, 'approved', 'read it', '2027-01-02 12:09:52.949979', NULL, false, true);
INSERT INTO public.submissions VALUES (2, '731eceb0-c396-4fb3-a8aa-80807820d2be', 1, 1, NULL, '38ef91c06df4fed15bb2d360e47b0bd2750fc64900318f3d3177f5b5e14fbe1e', 'model.py', '', 'easy', 'e1', 5, false, 'scored', 0, NULL, 'none', '', '2027-01-02 12:10:13.135559', 2, false, false);
INSERT INTO public.submissions VALUES (3, '5a16b8fc-324f-4250-b3ef-ad8a9c3343c8', 1, 1, NULL, 'ad8c9f2d643476021471b9be915476cff134439b5b2071c6adbaf35cb27df594', 'model.py', '', 'easy', 'e1', 5, false, 'failed', NULL, 'exception', 'none', '', '2027-01-02 12:10:30.217464', NULL, true, false);
INSERT INTO public.submissions VALUES (4, 'e7df7bbd-0144-4d23-b30c-53e01d977267', 1, 1, NULL, 'e347186b0793a8fbcfa12e356d34e9fbb9c07154892b54d067908ab52304e007', 'model.py', '', 'hard', 'hard', 12, false, 'rejected', NULL, 'rejected', 'none', '', '2027-01-02 12:10:37.693721', NULL, false, false);
INSERT INTO public.submissions VALUES (5, '6c46e245-5787-49d9-81d2-8e823f6abd87', 1, 2, 1, '38ef91c06df4fed15bb2d360e47b0bd2750fc64900318f3d3177f5b5e14fbe1e', 'model.py', '', 'hard', 'hard', 12, false, 'active', NULL, NULL, 'none', '', '2027-01-02 12:10:37.737815', NULL, false, false);
INSERT INTO public.users VALUES (1, 'ada', 'ada', false, false, 'f6673005c96e99d3fd6c122ca41d3c720bbc94bb012ab19a6fc001cd79f85458', 'kit_6fb888', 'invited', NULL, NULL, '2027-01-02 12:09:52.715216', 'ada', 1, '');
SELECT pg_catalog.setval('public.audit_id_seq', 7, true);
SELECT pg_catalog.setval('public.contest_id_seq', 1, true);
SELECT pg_catalog.setval('public.credits_id_seq', 1, true);
SELECT pg_catalog.setval('public.recipes_id_seq', 25, true);
SELECT pg_catalog.setval('public.runs_id_seq', 5, true);
SELECT pg_catalog.setval('public.seasons_id_seq', 2, true);
SELECT pg_catalog.setval('public.submissions_id_seq', 5, true);
SELECT pg_catalog.setval('public.users_id_seq', 1, true);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.audit
    ADD CONSTRAINT pk_audit PRIMARY KEY (id);
ALTER TABLE ONLY public.contest
    ADD CONSTRAINT pk_contest PRIMARY KEY (id);
ALTER TABLE ONLY public.credits
    ADD CONSTRAINT pk_credits PRIMARY KEY (id);
ALTER TABLE ONLY public.gpus
    ADD CONSTRAINT pk_gpus PRIMARY KEY (name);
ALTER TABLE ONLY public.receipts
    ADD CONSTRAINT pk_receipts PRIMARY KEY (digest);
ALTER TABLE ONLY public.recipes
    ADD CONSTRAINT pk_recipes PRIMARY KEY (id);
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT pk_runs PRIMARY KEY (id);
ALTER TABLE ONLY public.seasons
    ADD CONSTRAINT pk_seasons PRIMARY KEY (id);
ALTER TABLE ONLY public.sources
    ADD CONSTRAINT pk_sources PRIMARY KEY (sha256);
ALTER TABLE ONLY public.submissions
    ADD CONSTRAINT pk_submissions PRIMARY KEY (id);
ALTER TABLE ONLY public.users
    ADD CONSTRAINT pk_users PRIMARY KEY (id);
ALTER TABLE ONLY public.submissions
    ADD CONSTRAINT uq_submissions_uuid UNIQUE (uuid);
ALTER TABLE ONLY public.users
    ADD CONSTRAINT uq_users_folded_name UNIQUE (folded_name);
ALTER TABLE ONLY public.users
    ADD CONSTRAINT uq_users_github_id UNIQUE (github_id);
ALTER TABLE ONLY public.users
    ADD CONSTRAINT uq_users_key_hash UNIQUE (key_hash);
CREATE INDEX ix_receipts_created_at ON public.receipts USING btree (created_at);
CREATE UNIQUE INDEX ix_recipes_season_id_name ON public.recipes USING btree (season_id, name);
CREATE UNIQUE INDEX ix_runs_one_stands ON public.runs USING btree (submission_id) WHERE stands;
CREATE INDEX ix_runs_state_turn ON public.runs USING btree (state, turn);
CREATE INDEX ix_runs_submission_id ON public.runs USING btree (submission_id);
CREATE INDEX ix_submissions_review ON public.submissions USING btree (review);
CREATE INDEX ix_submissions_season_id_tier_id_accuracy ON public.submissions USING btree (season_id, tier, id, accuracy);
CREATE INDEX ix_submissions_status ON public.submissions USING btree (status);
CREATE INDEX ix_submissions_user_id_created_at ON public.submissions USING btree (user_id, created_at);
CREATE INDEX ix_submissions_user_id_season_id_tier_accuracy ON public.submissions USING btree (user_id, season_id, tier, accuracy);
CREATE INDEX ix_users_skeleton ON public.users USING btree (skeleton);
CREATE TRIGGER audit_no_change BEFORE DELETE OR UPDATE ON public.audit FOR EACH ROW EXECUTE FUNCTION public.audit_refuse();
ALTER TABLE ONLY public.credits
    ADD CONSTRAINT fk_credits_user_id FOREIGN KEY (user_id) REFERENCES public.users(id);
ALTER TABLE ONLY public.recipes
    ADD CONSTRAINT fk_recipes_season_id FOREIGN KEY (season_id) REFERENCES public.seasons(id);
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT fk_runs_submission_id FOREIGN KEY (submission_id) REFERENCES public.submissions(id);
ALTER TABLE ONLY public.submissions
    ADD CONSTRAINT fk_submissions_carried_from FOREIGN KEY (carried_from) REFERENCES public.submissions(id);
ALTER TABLE ONLY public.submissions
    ADD CONSTRAINT fk_submissions_season_id FOREIGN KEY (season_id) REFERENCES public.seasons(id);
ALTER TABLE ONLY public.submissions
    ADD CONSTRAINT fk_submissions_sha256 FOREIGN KEY (sha256) REFERENCES public.sources(sha256);
ALTER TABLE ONLY public.submissions
    ADD CONSTRAINT fk_submissions_user_id FOREIGN KEY (user_id) REFERENCES public.users(id);
